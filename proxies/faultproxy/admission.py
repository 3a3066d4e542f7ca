"""Runs the admission proxy: mitmproxy's hooks around a behaviour. The API server calls it through a Service."""

import asyncio
import base64
import importlib
import json
import pkgutil
import random
import traceback
from functools import cache

from mitmproxy import http, tls

from chaoskube_shared import behaviours
from chaoskube_shared.admission import AdmissionState, Admit, Answer, Behaviour, Call, Deny, Fail, Forward
from chaoskube_shared.kube import Json
from chaoskube_shared.lines import EndReason, Line, Totals
from chaoskube_shared.stored import Fields, read
from chaoskube_shared.view import View

from .addon import FaultAddon
from .trust import Trust


@cache
def _behaviours() -> dict[str, type[Behaviour]]:
    for module in pkgutil.iter_modules(behaviours.__path__):
        importlib.import_module(f"{behaviours.__name__}.{module.name}")
    return {found.__module__.rpartition(".")[2]: found for found in Behaviour.__subclasses__()}


class AdmissionAddon(FaultAddon[Behaviour]):
    def __init__(self) -> None:
        super().__init__()
        self._state = AdmissionState(self.fault_name, None, self.pause, random.Random(), in_force=False)
        self._behaviour: Behaviour | None = None  # outlives `rules`: calls may still arrive after the end
        self._in_flight: set[str] = set()
        self._upstreams: dict[tuple[str, int], Forward] = {}
        self._view: View | None = None
        self._trouble: EndReason | None = None

    def parse(self, rules: Fields, *, strict: bool = False) -> Behaviour:
        name = str(rules.get("behaviour", "latency"))
        if name not in _behaviours():
            raise ValueError(f"behaviour {name!r} is not one of {', '.join(_behaviours())}")
        return read(_behaviours()[name], rules, strict=strict)

    async def on_arm(self, rules: Behaviour) -> None:
        self._state = AdmissionState(self.fault_name, self.api, self.pause, random.Random(rules.seed))
        await self.on_change(rules)
        if self.api and (query := rules.relies_on()):
            self._view = await asyncio.to_thread(View(self.api, query, listener=self._notice).__enter__)

    async def on_change(self, rules: Behaviour) -> None:
        await rules.prepare(self._state)
        self._behaviour = rules

    async def on_lift(self, rules: Behaviour) -> list[str]:
        self._state.in_force = False
        self._behaviour = rules
        await asyncio.gather(*self._state.tasks, return_exceptions=True)
        return []

    def disturbance(self) -> EndReason | None:
        return self._trouble

    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def totals(self) -> Totals:
        return Totals(hits=self._state.hits.count, hit_on=self._state.hits.subjects, delay=self._state.delays.summary())

    async def pause(self, seconds: float | None) -> bool:
        if not (whole := await super().pause(seconds)):
            self._state.in_force = False  # whoever waited wakes before `on_lift` runs
        return whole

    async def request(self, flow: http.HTTPFlow) -> None:
        self._in_flight.add(flow.id)
        try:
            review = json.loads(flow.request.content or b"")
            _ = review["apiVersion"], review["request"]["uid"]
        except (ValueError, LookupError, TypeError):
            flow.response = http.Response.make(400, "The request's body is not an AdmissionReview in JSON.\n")
            return
        answer = await self._answer(
            Call(review["request"], flow.request.path.partition("?")[0], flow.request.timestamp_start)
        )
        if isinstance(answer, Forward):
            self._forward(flow.request, answer)
        elif isinstance(answer, Fail):
            flow.response = http.Response.make(500, answer.message)
        else:
            flow.response = _reviewed(review, answer)

    def response(self, flow: http.HTTPFlow) -> None:
        self._in_flight.discard(flow.id)

    def error(self, flow: http.HTTPFlow) -> None:
        self._in_flight.discard(flow.id)

    def tls_start_server(self, handshake: tls.TlsData) -> None:
        if (address := handshake.context.server.address) and (target := self._upstreams.get(address)):
            Trust(target.authorities).apply(handshake, target.server_name)

    def tls_failed_client(self, handshake: tls.TlsData) -> None:
        if self.rules and self.rules.expired_host and handshake.conn.sni == self.rules.expired_host:
            self._state.hits.add()

    async def _answer(self, call: Call) -> Answer:
        if call.path.startswith("/confirm/") or not self._behaviour:
            # The runner's own dry run. A denial is the one answer that reaches it unmistakably.
            return Deny(f"reached {call.path}")
        if not call.path.startswith(self._behaviour.path_prefix):
            return Deny("This webhook of chaoskube-faults answers only on the path that its configuration names.")
        try:
            return await self._behaviour.answer(call, self._state)
        except Exception as error:
            # The fault is no longer what was asked for, so it ends. The error's text could quote a Secret.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            bug = f"{type(error).__name__} in {frame.filename.rpartition('/')[2]}, line {frame.lineno}"
            self.emit(Line("bug", error=bug))
            self._trouble = EndReason(f"its webhook pod met a bug in chaoskube-faults, which is worth reporting: {bug}")
            return Fail(f"chaoskube-faults has a bug: {bug}")

    def _forward(self, request: http.Request, target: Forward) -> None:
        query = request.path.partition("?")[2]
        request.url = f"{target.url}?{query}".rstrip("?")
        request.host_header = f"{target.server_name}:{request.port}"
        self._upstreams[request.host, request.port] = target

    def _notice(self, item: Json, gone: bool) -> None:
        if self._behaviour:
            self._trouble = self._trouble or self._behaviour.disturbance([] if gone else [item], self._state)


def _reviewed(review: Json, answer: Admit | Deny) -> http.Response:
    response: Json = {"uid": review["request"]["uid"], "allowed": isinstance(answer, Admit)}
    if isinstance(answer, Deny):
        response["status"] = {"code": 403, "message": answer.message}
    elif answer.patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(answer.patch).encode()).decode()}
    body = {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}
    return http.Response.make(200, json.dumps(body), {"Content-Type": "application/json"})
