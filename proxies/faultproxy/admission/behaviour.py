"""What an admission fault implements."""

import base64
import json
import random
import time
from typing import TYPE_CHECKING

from mitmproxy import http, tls

from ..kube import Json
from ..samples import Samples
from ..units import parse_seconds

if TYPE_CHECKING:
    from .addon import AdmissionAddon


def answer(review: Json, *, patch: list[Json] | None = None, denial: str | None = None) -> http.Response:
    response: Json = {"uid": review["request"]["uid"], "allowed": denial is None}
    if denial:
        response["status"] = {"code": 403, "message": denial}
    if patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    body = {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}
    return http.Response.make(200, json.dumps(body), {"Content-Type": "application/json"})


def pointer(*keys: str | int) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


class Behaviour:
    def __init__(self, addon: "AdmissionAddon", rules: Json) -> None:
        self.addon = addon
        self.rules = rules
        self.delays = Samples()
        self._random = random.Random(rules.get("seed", 0))
        self._delay = parse_seconds(rules.get("delay", 0))
        self._jitter = parse_seconds(rules.get("jitter", 0))

    async def handle(self, flow: http.HTTPFlow, review: Json) -> None:
        """Set the flow's response, or send its request elsewhere. Called after the fault's end too."""
        raise NotImplementedError

    async def arm(self) -> None:
        pass

    async def lift(self) -> None:
        pass

    def disturbance(self) -> str | None:
        return None

    def secure_upstream(self, handshake: tls.TlsData) -> None:
        pass

    def chooses(self) -> bool:
        return bool(self.addon.rules and self._random.random() < self.rules.get("share", 1))

    def draw_delay(self) -> float:
        return max(self._delay + self._random.uniform(-self._jitter, self._jitter), 0)

    async def hold_up(self, flow: http.HTTPFlow) -> None:
        """Count a hit and wait, from when the request began to arrive."""
        self.addon.hits += 1
        began = flow.request.timestamp_start
        if await self.addon.pause(began + self.draw_delay() - time.time()):
            self.delays.add(time.time() - began)
