"""mitmproxy's hooks for an admission fault."""

import json

from mitmproxy import http, tls

from ..base import FaultAddon
from ..kube import Json
from .behaviour import Behaviour, answer
from .forwarding import Forwarding
from .grace import Grace
from .latency import Latency
from .provisioning import Provisioning

_BEHAVIOURS: dict[str, type[Behaviour]] = {
    "latency": Latency,
    "forwarding": Forwarding,
    "provisioning": Provisioning,
    "grace": Grace,
}


class AdmissionAddon(FaultAddon[Behaviour]):
    def __init__(self) -> None:
        super().__init__()
        self._behaviour: Behaviour | None = None  # outlives `rules`: calls may still arrive after the end
        self._in_flight: set[str] = set()

    def parse(self, rules: Json) -> Behaviour:
        name = rules.get("behaviour", "latency")
        if name not in _BEHAVIOURS:
            raise ValueError(f"behaviour {name!r} is not one of {', '.join(_BEHAVIOURS)}")
        return _BEHAVIOURS[name](self, rules)

    async def on_arm(self, rules: Behaviour) -> None:
        self._behaviour = rules
        await rules.arm()

    async def on_lift(self, rules: Behaviour) -> list[str]:
        self._behaviour = self._behaviour or rules
        await self._behaviour.lift()
        return []

    def disturbance(self) -> str | None:
        return self._behaviour.disturbance() if self._behaviour else None

    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def measurements(self) -> Json:
        return {"delay": self._behaviour.delays.summary() if self._behaviour else {}}

    async def request(self, flow: http.HTTPFlow) -> None:
        self._in_flight.add(flow.id)
        try:
            review = json.loads(flow.request.content or b"")
            if flow.request.path.startswith("/confirm/") or not self._behaviour:
                # The runner's own dry run. A denial is the one answer that reaches it unmistakably.
                flow.response = answer(review, denial=f"reached {flow.request.path.partition('?')[0]}")
            else:
                await self._behaviour.handle(flow, review)
        except (ValueError, LookupError, TypeError):
            flow.response = http.Response.make(400, "not an AdmissionReview for this proxy\n")

    def response(self, flow: http.HTTPFlow) -> None:
        self._in_flight.discard(flow.id)

    def error(self, flow: http.HTTPFlow) -> None:
        self._in_flight.discard(flow.id)

    def tls_start_server(self, handshake: tls.TlsData) -> None:
        if self._behaviour:
            self._behaviour.secure_upstream(handshake)

    def tls_failed_client(self, handshake: tls.TlsData) -> None:
        if self.rules and handshake.conn.sni == self.rules.rules.get("expired_host", ""):
            self.hits += 1
