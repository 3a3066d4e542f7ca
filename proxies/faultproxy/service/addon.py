"""Runs the proxy of a Service: the webhook that leads its connections here, and the relay that takes them.

mitmproxy serves the webhook, and answers callers with an HTTP status.
"""

import asyncio
import resource
import socket
import time
from contextlib import suppress

from mitmproxy import ctx, http

from chaoskube_shared.admission import Behaviour
from chaoskube_shared.behaviours.service import FIRST_PORT, OWN_ADDRESS, ServiceDetour
from chaoskube_shared.lines import Totals

from ..admission import AdmissionAddon
from .pods import ServicePods
from .refusals import count_refusals
from .relay import Address, Relay

_CONNECT_SECONDS = 5
_TRY_SECONDS = 0.2
_ROUTING_SECONDS = 1.5  # kube-proxy writes its rules at most once a second, so other nodes may follow that much later
_INJECTED = "injected by chaoskube-faults\n"


class ServiceAddon(AdmissionAddon):
    _relay: Relay | None = None
    _counting: asyncio.Task[None] | None = None
    _is_routed = False
    _status = 503

    async def on_arm(self, rules: Behaviour) -> None:
        assert isinstance(rules, ServiceDetour)
        assert self.api
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each connection takes two
        service = rules.spec["clusterIP"], rules.spec["ports"][0]["port"]
        pods, own_address = await asyncio.to_thread(ServicePods, self.api, rules), _own_address_towards(service)
        if (pod := pods.choose(FIRST_PORT, "")) and not await _gets_an_answer(pod, _CONNECT_SECONDS):
            raise OSError(
                f"it cannot reach the pods of service/{rules.service}. Let their NetworkPolicy admit pods with the "
                "label app.kubernetes.io/managed-by=chaoskube-faults"
            )
        own_server = "127.0.0.1", ctx.master.addons.get("proxyserver").listen_addrs()[0][1]
        self._relay = Relay(own_address, list(rules.own_ports.values()), pods.choose, own_server)
        await super().on_arm(rules)
        self._state.memory[OWN_ADDRESS] = own_address
        self._confirming = asyncio.create_task(self._confirm_route(self._relay, service))

    async def on_change(self, rules: Behaviour) -> None:
        assert isinstance(rules, ServiceDetour)
        assert self._relay
        await super().on_change(rules)
        if rules.outcome.isdigit():
            self._status = int(rules.outcome)
        await (self._relay.act(rules.delay, rules.outcome) if rules.has_begun else self._relay.act())
        if rules.has_begun and rules.outcome == "refuse" and not self._counting:
            self._counting = asyncio.create_task(count_refusals(self._relay.hits))

    async def on_lift(self, rules: Behaviour) -> list[str]:
        if self._counting:
            self._counting.cancel()
        if self._relay:  # callers come here until their nodes have the real endpoints again
            await self._relay.act()
        return await super().on_lift(rules)

    def drain(self) -> None:
        if self._relay:
            time.sleep(_ROUTING_SECONDS)
        super().drain()

    def is_busy(self) -> bool:
        if not self._relay or not self._relay.has_connections:
            return super().is_busy()
        self._loop.call_soon_threadsafe(self._relay.close_quiet_connections)
        return True

    def totals(self) -> Totals:
        if not self._relay:
            return Totals()
        return Totals(hits=self._relay.hits.count, delay=self._relay.delays.summary(), routed=self._is_routed)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if self._relay and flow.client_conn.peername in self._relay.own_calls:
            self._relay.hits.add()
            flow.response = http.Response.make(self._status, _INJECTED, {"Connection": "close"})

    async def request(self, flow: http.HTTPFlow) -> None:
        if not flow.response:
            await super().request(flow)

    async def _confirm_route(self, relay: Relay, service: Address) -> None:
        """Connect to the Service, as a TCP probe would, until a connection arrives here."""
        while not relay.arrivals and await self.pause(_TRY_SECONDS):
            await _gets_an_answer(service, 1)
        await self.pause(_ROUTING_SECONDS)
        self._is_routed = bool(relay.arrivals)


def _own_address_towards(service: Address) -> str:
    with socket.socket(socket.AF_INET6 if ":" in service[0] else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(service)  # this sends nothing
        return str(probe.getsockname()[0])


async def _gets_an_answer(address: Address, seconds: float) -> bool:
    """Return whether a connection is taken or refused. A NetworkPolicy leaves it unanswered."""
    with suppress(OSError):
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(*address), seconds)
        except TimeoutError:
            return False
        writer.close()
    return True
