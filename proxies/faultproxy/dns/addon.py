"""Runs the proxy of a DNS fault: the webhook that points pods here, and the resolver that they then ask.

The resolver forwards only to the server that the kubelet gave this pod, which is the cluster's DNS.
"""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from mitmproxy import ctx, exceptions

from chaoskube_shared.admission import Behaviour
from chaoskube_shared.behaviours.dns import SETTINGS, DnsDetour, Outcome
from chaoskube_shared.lines import Totals
from chaoskube_shared.names import RESOLVER_PORT, Lookup, ResolverSettings, is_among, longest_lookup

from ..admission import AdmissionAddon
from .resolver import Resolver, query_for

_DNS_PORT = 53
_TRIES, _TRY_SECONDS = 5, 2
_KEPT_NAMES = 1000
_BEFORE_UNDO_SECONDS = 1  # so that the runner has heard of the end before any pod is evicted


class DnsAddon(AdmissionAddon):
    def __init__(self) -> None:
        super().__init__()
        self._searches: list[str] = []  # the workload's
        self._delayed: set[str] = set()
        self._longest: Lookup | None = None

    def configure(self, updated: set[str]) -> None:
        if ctx.options.fault_rules:
            raise exceptions.OptionsError("This addon runs only in a pod, since it forwards to the cluster's DNS.")

    async def running(self) -> None:
        # Before all else: a successor is never armed, but pods ask it until they are replaced.
        self._settings = ResolverSettings.parse(Path("/etc/resolv.conf").read_text())
        self._resolver = Resolver((self._settings.server, _DNS_PORT), self._harm)
        await self._resolver.listen("::" if ":" in self._settings.server else "0.0.0.0", RESOLVER_PORT)
        await super().running()

    async def on_arm(self, rules: Behaviour) -> None:
        assert isinstance(rules, DnsDetour)
        await self._check_upstream()
        self._searches = self._settings.dns_config(rules.ns, rules.server, rules.own_config)["searches"]
        await super().on_arm(rules)
        self._state.memory[SETTINGS] = self._settings

    async def on_lift(self, rules: Behaviour) -> list[str]:
        notes = await super().on_lift(rules)
        await asyncio.sleep(_BEFORE_UNDO_SECONDS)
        return notes

    def totals(self) -> Totals:
        return Totals(hits=self._state.hits.count, delay=self._state.delays.summary(), lookup=self._longest)

    async def _harm(self, name: str) -> Outcome | None:
        rules, state, began = self._behaviour, self._state, time.monotonic()
        if not isinstance(rules, DnsDetour) or not rules.has_begun:
            return None
        if (rules.names and not is_among(name, rules.names, self._searches)) or not rules.chooses(state):
            return None
        state.hits.add()
        if rules.delay:
            if name not in self._delayed and len(self._delayed) < _KEPT_NAMES:
                self._delayed.add(name)
                self._longest = longest_lookup(self._delayed, self._searches)
            if await self.pause(began + rules.delay - time.monotonic()):
                state.delays.add(time.monotonic() - began)
        return rules.outcome

    async def _check_upstream(self) -> None:
        """Raise unless the cluster's DNS answers, before any pod depends on that."""
        query = query_for(f"kubernetes.default.{self._settings.searches[1]}")
        for _ in range(_TRIES):
            with suppress(OSError):
                await asyncio.wait_for(self._resolver.ask_over_udp(query), _TRY_SECONDS)
                return
        raise OSError(f"the cluster's DNS at {self._settings.server} does not answer it. Look for a NetworkPolicy")
