"""Holds mitmproxy's hooks for a registry fault."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mitmproxy import connection, ctx, http, tls
from mitmproxy.addonmanager import Loader

from chaoskube_shared.lines import REPOSITORY, EndReason, Hit, Line, Totals
from chaoskube_shared.registry_rules import BODY_FAILURES, CONNECTION_FAILURES, ROUTE_CHECK, Pull, RegistryRules
from chaoskube_shared.samples import Samples

from ..addon import FaultAddon
from . import failures
from .budget import BandwidthBudget
from .chain import Chain
from .dead_ends import DeadEnds
from .hosts import Upstream
from .pacer import AtBreak, Link, Pacer, Shape
from .rewrites import original_name
from .routing import HOP, VIA, Router, answers_in_time, trust_for

# A node that has an image's layers still fetches its small config blob. Slowing only that proves nothing.
_SMALLEST_HIT = 32 << 10
# mitmproxy takes a reset for an ordinary close, so this header tells the newer proxies of a chain to pass it on.
_RESETS = "X-Chaoskube-Resets"


@dataclass(frozen=True)
class OriginalRequest:
    """This is a request as the client sent it."""

    link: Link
    pull: Pull
    entrance: str
    path: str
    to_registry: bool  # rather than to an older proxy


class RegistryAddon(FaultAddon[RegistryRules]):
    rules_type = RegistryRules

    def __init__(self) -> None:
        super().__init__()
        self._chain: Chain | None = None
        self._pacer: Pacer | None = None
        self._budget = BandwidthBudget(lambda: self.rules.rate if self.rules else None)
        self._delays = Samples()
        self._dead_ends = DeadEnds()
        self._challenges: dict[int, str] = {}
        self._seen = Totals()

    def load(self, loader: Loader) -> None:
        super().load(loader)
        loader.add_option("fault_port", int, 5000, "The loopback port that clients pull from, outside a cluster.")

    async def on_arm(self, rules: RegistryRules) -> None:
        server = ctx.master.addons.get("proxyserver")
        self._chain = self._chain_for(rules)
        if self._chain:
            upstreams = self._chain.upstreams()
        else:
            mode = next(iter(server.servers)).mode
            authority = ctx.options.ssl_verify_upstream_trusted_ca
            origin = f"{mode.scheme}://{mode.address[0]}:{mode.address[1]}".removesuffix(":443")
            authorities = [authority] if authority else []
            upstreams = [Upstream(origin=origin, authorities=authorities, skip_verify=ctx.options.ssl_insecure)]
        self._upstreams = upstreams
        self._trusts = [trust_for(upstream) for upstream in upstreams]
        self._router = Router(rules.registry, upstreams)
        self._chooser = failures.FailurePicker(rules.seed)
        await self._dead_ends.open()
        self._pacer = Pacer(("127.0.0.1", server.listen_addrs()[0][1]))
        wanted_port = 0 if self._chain else ctx.options.fault_port
        ports = [await self._pacer.listen(index, wanted_port) for index in range(len(upstreams))]
        self._seen = Totals(ports=ports, routed=bool(self._chain and self._chain.join(upstreams, ports)))

    async def on_lift(self, rules: RegistryRules) -> list[str]:
        chain = self._chain_for(rules)
        return chain.leave() if chain else []

    def disturbance(self) -> EndReason | None:
        if self._chain and not self._chain.is_in_place():
            return EndReason("something else rewrote containerd's hosts.toml, so pulls no longer go through the proxy")
        return None

    def is_busy(self) -> bool:
        return bool(self._pacer and self._pacer.is_busy())

    def totals(self) -> Totals:
        return replace(
            self._seen,
            hits=self.hits.count,
            hit_on=self.hits.subjects,
            spent=self._budget.spent(),
            delay=self._delays.summary(),
        )

    async def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if not (link := self._link_of(flow.client_conn)):
            flow.response = http.Response.make(403, "This port is internal. Pull from the port that fault_port sets.\n")
            return
        link.in_flight, link.from_proxy, link.shape, link.ends_in_reset = True, VIA in request.headers, None, False
        self._seen = replace(self._seen, requests=self._seen.requests + 1)
        scopes = request.query.get_all("scope") + request.urlencoded_form.get_all("scope")
        pull = Pull.of(request.method, request.path.partition("?")[0], scopes)
        upstream, is_hop = self._upstreams[link.upstream], HOP in request.query
        rewrites = upstream.others.get("rewrite", {})
        pull = pull._replace(repositories=tuple(original_name(name, rewrites) for name in pull.repositories))
        if self.rules and not is_hop:
            self._chooser.notice(self.rules, pull)
            if self.rules.failure not in (None, *BODY_FAILURES):
                await self._fail_request(flow, self.rules, pull, link)
        next_ports = self._chain and self._chain.next_ports()
        visit = OriginalRequest(link, pull, request.host_header or "", request.path, not next_ports)
        flow.metadata["visit"] = visit
        if flow.response:
            return
        if next_ports:
            self._router.to_proxy(request, next_ports[link.upstream])
        elif not self._router.to_registry(request, link.upstream):
            flow.response = http.Response.make(404)
        elif not flow.server_conn.connected and not await answers_in_time(request, upstream):
            error = f"{request.host} accepted no connection within the dial_timeout that hosts.toml gives it"
            self._seen = replace(self._seen, upstream_error=error)
            flow.response = http.Response.make(502)
        is_download = pull.kind == "blob" and request.method == "GET" and not request.raw_content
        if is_download and not flow.response and not (self.rules and self.rules.covers(pull)):
            await self._download(flow, visit)

    def tls_start_server(self, handshake: tls.TlsData) -> None:
        link = self._link_of(handshake.context.client)
        if link and handshake.context.server.address:
            self._trusts[link.upstream].apply(handshake, handshake.context.server.address[0])

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        visit: OriginalRequest | None = flow.metadata.get("visit")
        if not visit or not flow.response or flow.response.raw_content is not None:  # our own answer
            return
        flow.response.stream = True
        if ROUTE_CHECK in visit.pull.repositories and self._chain:
            flow.response.status_code = 404
            self._seen = replace(self._seen, routed=True)
            self._chain.mark_routed()
            self.emit(Line("totals"))
        self._take_head(flow, visit)
        if self.rules and self.rules.covers(visit.pull) and flow.response.status_code in (200, 206):
            if visit.pull.opens:
                self._chooser.pulls += 1
            if flow.request.method != "HEAD":
                visit.link.shape = self._shape(flow.response, self.rules, visit.pull)
        visit.link.ends_in_reset = _RESETS in flow.response.headers

    def response(self, flow: http.HTTPFlow) -> None:
        if visit := flow.metadata.get("visit"):
            visit.link.in_flight = False

    def error(self, flow: http.HTTPFlow) -> None:
        self.response(flow)
        if flow.error and not flow.response and flow.client_conn.connected:
            self._seen = replace(self._seen, upstream_error=f"{flow.request.host}: {flow.error.msg}")

    def _chain_for(self, rules: RegistryRules) -> Chain | None:
        if not rules.config_path:
            return None
        return Chain(Path(rules.config_path), rules.registry, self.fault_name, Path(rules.base or rules.config_path))

    def _link_of(self, client: connection.Client) -> Link | None:
        return self._pacer.links.get(client.peername[1]) if self._pacer else None

    async def _download(self, flow: http.HTTPFlow, visit: OriginalRequest) -> None:
        link = visit.link
        if download := await link.downloader.start(flow.request, self._trusts[link.upstream]):
            flow.response = download.response
            self._take_head(flow, visit)
            link.download, link.ends_in_reset = download, _RESETS in download.response.headers
            flow.response = http.Response.make(204)  # the pacer sends the download in its place

    def _take_head(self, flow: http.HTTPFlow, visit: OriginalRequest) -> None:
        """Keep the hosts that a response names behind the proxy, and note how the registry asks for a login."""
        assert flow.response
        if visit.to_registry:
            self._router.keep_behind_proxy(flow, visit.link.upstream, visit.entrance, visit.path)
        if HOP not in visit.path and (challenges := flow.response.headers.get_all("WWW-Authenticate")):
            self._challenges[visit.link.upstream] = challenges[0]

    async def _fail_request(self, flow: http.HTTPFlow, rules: RegistryRules, pull: Pull, link: Link) -> None:
        anonymous = "Authorization" not in flow.request.headers and not flow.request.content
        if rules.failure == "unauthorized" and anonymous:
            return  # the registry's own challenge makes the client show its credentials first
        if not self._chooser.picks(rules, pull, self.hits.count):
            return
        self._count_hit(pull)
        if rules.failure == "latency":
            if await self.pause(rules.delay):
                self._delays.add(time.time() - flow.request.timestamp_start)
            return
        if rules.failure in CONNECTION_FAILURES:
            flow.response = self._dead_ends.redirect(rules.failure, flow.request.path)
            return
        flow.response = failures.refusal(rules, pull, self._challenges.get(link.upstream))
        if flow.request.method == "HEAD":
            flow.response.raw_content = b""

    def _shape(self, response: http.Response, rules: RegistryRules, pull: Pull) -> Shape | None:
        if rules.bandwidth and pull.kind == "blob":
            if int(response.headers.get("Content-Length", _SMALLEST_HIT)) >= _SMALLEST_HIT:
                self._count_hit(pull)
            return Shape(budget=self._budget)
        if rules.failure not in BODY_FAILURES or not self._chooser.picks(rules, pull, self.hits.count):
            return None
        offset = failures.break_point(rules, response)
        if rules.failure == "corrupt":
            response.stream = failures.corrupting(offset, partial(self._count_hit, pull))
            return None
        if rules.failure == "reset":
            response.headers[_RESETS] = "1"
        return Shape(break_at=offset, on_break=partial(self._break, rules.failure, pull))

    async def _break(self, failure: str, pull: Pull) -> AtBreak:
        if not self.rules:
            return "resume"
        self._count_hit(pull)
        if failure == "stall":
            await self.pause(None)
            return "resume"
        return "reset" if failure == "reset" else "truncate"

    def _count_hit(self, pull: Pull) -> None:
        self.hits.add(Hit(REPOSITORY, "", pull.repositories[0]))
