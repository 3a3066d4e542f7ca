"""Stands in front of a real webhook: waits, then passes the review on and its answer back."""

import asyncio
import ssl

from mitmproxy import http, tls

from ..kube import MUTATING, VALIDATING, Json
from ..redirection import is_redirected
from ..trust import Trust
from ..view import Query, View
from .behaviour import Behaviour


class Forwarding(Behaviour):
    _view: View | None = None
    _was_redirected = False

    async def arm(self) -> None:
        """A webhook that we cannot reach or verify would break as soon as it is redirected."""
        for target in self.rules["targets"]:
            trust = ssl.create_default_context(cadata=target["authorities"] or None)
            trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the API server does not demand this either
            url = http.Request.make("POST", target["url"])
            try:
                connecting = asyncio.open_connection(
                    url.host, url.port, ssl=trust, server_hostname=target["server_name"]
                )
                (await asyncio.wait_for(connecting, 10))[1].close()
            except OSError as error:
                raise OSError(f"it cannot reach and verify {target['server_name']}: {error!r}") from error

    async def handle(self, flow: http.HTTPFlow, review: Json) -> None:
        target = self.rules["targets"][int(flow.request.path_components[-1])]
        ns = review["request"].get("namespace", "")
        if (
            ns == self.rules["ns"] if self.rules.get("ns") else ns not in self.rules.get("spared", ())
        ) and self.chooses():
            await self.hold_up(flow)
        query = flow.request.path.partition("?")[2]
        flow.request.url = f"{target['url']}?{query}".rstrip("?")
        flow.request.host_header = f"{target['server_name']}:{flow.request.port}"

    def secure_upstream(self, handshake: tls.TlsData) -> None:
        for target in self.rules["targets"]:
            request = http.Request.make("POST", target["url"])
            if (request.host, request.port) == handshake.context.server.address:
                Trust(target["authorities"]).apply(handshake, target["server_name"])
                return

    def disturbance(self) -> str | None:
        """An owner that rewrites half of the clientConfig breaks its webhook until we restore the other half."""
        if not self.addon.api:
            return None
        step = self.rules["redirection"]
        if not self._view:
            resource = MUTATING if MUTATING.plural in step["path"] else VALIDATING
            query = Query.named(resource, step["path"].rpartition("/")[2])
            self._view = View(self.addon.api, query, listener=self._notice).__enter__()
        (found,) = self._view.lists()
        if self._was_redirected and not (found and is_redirected(found[0], step)):
            return "the webhook's owner rewrote its configuration"
        return None

    def _notice(self, configuration: Json, _gone: bool) -> None:
        self._was_redirected |= is_redirected(configuration, self.rules["redirection"])
