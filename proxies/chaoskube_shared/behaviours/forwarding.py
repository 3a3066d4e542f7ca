"""Stands in front of an installed webhook: waits, then passes the review on and its answer back."""

import asyncio
import ssl
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chaoskube_shared.lines import EndReason

from ..admission import AdmissionState, Answer, Behaviour, Call, Forward
from ..kube import Json
from ..redirection import Redirection
from ..view import Query


@dataclass(frozen=True, kw_only=True)
class Forwarding(Behaviour):
    targets: list[Forward]  # the last part of a call's path is an index into these
    ns: str | None = None
    spared: list[str] = field(default_factory=list)
    redirection: Redirection | None = None

    async def prepare(self, state: AdmissionState) -> None:
        """Check that each webhook can be reached and verified. Otherwise it would break as soon as it is redirected."""
        for target in self.targets:
            trust = ssl.create_default_context(cadata=target.authorities or None)
            trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the API server does not demand this either
            url = urlsplit(target.url)
            try:
                connecting = asyncio.open_connection(
                    url.hostname, url.port or 443, ssl=trust, server_hostname=target.server_name
                )
                (await asyncio.wait_for(connecting, 10))[1].close()
            except OSError as error:
                raise OSError(f"it cannot reach and verify {target.server_name}: {error!r}") from error

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        ns = call.request.get("namespace", "")
        selected = ns == self.ns if self.ns else ns not in self.spared
        if selected and self.chooses(state):
            await self.hold_up(call, state)
        return self.targets[int(call.path.rpartition("/")[2])]

    def relies_on(self) -> Query | None:
        return self.redirection.query if self.redirection else None

    def disturbance(self, found: list[Json], state: AdmissionState) -> EndReason | None:
        return self.redirection.disturbance(found, state.memory) if self.redirection else None
