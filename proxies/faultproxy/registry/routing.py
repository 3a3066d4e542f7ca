"""Sends each request to its real host, and keeps the hosts that the registry names behind the proxy too.

A redirect or token realm is handed to the client as an opaque key. So the proxy can be made to reach only what the
registry itself named, and a signed URL appears in no error message.

A client keeps one login for each host and port, as they are spelt. So where a redirect leads to another registry that
asks for its own, the client meets that one under another spelling of the proxy's address.
"""

import asyncio
import re
import secrets
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from mitmproxy import http

from chaoskube_shared.registry_rules import TOKEN_PATH
from chaoskube_shared.units import parse_seconds

from ..trust import Trust
from .hosts import Upstream, canonical_host

HOP = "chaoskube-hop"
VIA = "X-Chaoskube-Via"
NODE_AUTHORITIES = Path("/node/etc/ssl/certs")
_IMAGE_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")
_REMEMBERED = 10_000
_REALM = re.compile(r'(?i)^(\s*bearer\s.*?\brealm=)(?:"([^"]*)"|([^,\s]+))')


def trust_for(upstream: Upstream) -> Trust:
    """Return a host's TLS settings. As in containerd, its own authorities add to the node's."""
    bundles = [NODE_AUTHORITIES / "ca-certificates.crt", NODE_AUTHORITIES / "ca-bundle.crt", _IMAGE_AUTHORITIES]
    files = [*(bundle for bundle in bundles if bundle.is_file()), *map(Path, upstream.authorities)]
    try:
        return Trust(
            "\n".join(file.read_text(errors="ignore") for file in files).strip(),
            "\n".join(Path(name).read_text() for name in upstream.client),
            verify=not upstream.skip_verify,
        )
    except OSError as error:
        raise ValueError(
            f"the proxy pod cannot read {error.filename}, a certificate file that the node's hosts.toml names. "
            "Add its folder to chaoskube_node_paths in the experiment's configuration."
        ) from error


async def answers_in_time(request: http.Request, upstream: Upstream) -> bool:
    """Return whether the host connects within its `dial_timeout`, which gets a node past a dead mirror."""
    with suppress(KeyError, ValueError):
        seconds = parse_seconds(upstream.others["dial_timeout"])
        try:
            _, connection = await asyncio.wait_for(asyncio.open_connection(request.host, request.port), seconds or None)
            connection.close()
        except OSError as error:  # mitmproxy words any other failure itself
            return not isinstance(error, TimeoutError)
    return True


class Router:
    def __init__(self, registry: str, upstreams: list[Upstream]) -> None:
        self._registry = registry
        self._upstreams = upstreams
        self._named: OrderedDict[str, str] = OrderedDict()
        self._challengers: list[str] = []  # the other registries that have asked for a login

    def to_proxy(self, request: http.Request, port: int) -> None:
        entrance = request.host_header
        request.scheme, request.host, request.port = "http", "127.0.0.1", port
        request.host_header = entrance  # the oldest proxy builds the token realm from it
        request.headers[VIA] = "1"

    def to_registry(self, request: http.Request, index: int) -> bool:
        """Address the request to its real host. Return false if it is for nothing that we may forward to."""
        upstream = self._upstreams[index]
        path, _, query = request.path.partition("?")
        request.headers.pop(VIA, None)
        if hop := request.query.get(HOP):
            url = self._named.get(hop)
        elif path.startswith(TOKEN_PATH):
            url = self._named.get(path.removeprefix(TOKEN_PATH))
            if url and query:
                url += f"&{query}" if "?" in url else f"?{query}"
        elif path.startswith("/v2/"):
            if urlsplit(upstream.origin).netloc == canonical_host(self._registry):  # only mirrors are told the `ns`
                query = "&".join(part for part in query.split("&") if not part.startswith("ns="))
            url = f"{upstream.origin}{upstream.root}{path.removeprefix('/v2')}?{query}".rstrip("?")
        else:
            url = None
        if not url:
            return False
        entrance, request.url = request.host_header or "", url
        if hop and _origin(url) != _origin(upstream.origin):
            if entrance != self._own_entrance(url, entrance):
                request.headers.pop("Authorization", None)
        else:
            if hop and entrance.startswith("localhost:0"):  # led back, with the other registry's login
                request.headers.pop("Authorization", None)
            for name, values in upstream.headers.items():
                request.headers.set_all(name, values)
        return True

    def keep_behind_proxy(self, flow: http.HTTPFlow, index: int, entrance: str, asked_path: str) -> None:
        assert flow.response
        headers, url = flow.response.headers, flow.request.url
        is_elsewhere = HOP in asked_path and _origin(url) != _origin(self._upstreams[index].origin)
        if flow.response.status_code == 401 and is_elsewhere:
            if _origin(url) not in self._challengers:
                self._challengers.append(_origin(url))
            if entrance != (own := self._own_entrance(url, entrance)):
                flow.response.status_code, headers["Location"] = 307, f"http://{own}{asked_path}"
                headers.pop("WWW-Authenticate", None)
        elif flow.response.status_code in (301, 302, 303, 307, 308) and "Location" in headers:
            key = self._remember(urljoin(flow.request.url, headers["Location"]))
            kept = [part for part in asked_path.partition("?")[2].split("&") if part.startswith("scope=")]
            headers["Location"] = f"{asked_path.partition('?')[0]}?" + "&".join([f"{HOP}={key}", *kept])

        def hide(realm: re.Match[str]) -> str:
            return f'{realm[1]}"http://{entrance}{TOKEN_PATH}{self._remember(realm[2] or realm[3] or "")}"'

        if challenges := headers.get_all("WWW-Authenticate"):
            headers.set_all("WWW-Authenticate", [_REALM.sub(hide, challenge) for challenge in challenges])

    def _own_entrance(self, url: str, entrance: str) -> str | None:
        """Return the proxy's address for another registry: the same port, with one more leading zero for each."""
        if _origin(url) not in self._challengers:
            return None
        zeros = "0" * (self._challengers.index(_origin(url)) + 1)
        return f"localhost:{zeros}{entrance.rpartition(':')[2].lstrip('0')}"

    def _remember(self, url: str) -> str:
        key = secrets.token_hex(8)
        if url.startswith(("http://", "https://")):
            self._named[key] = url
        if len(self._named) > _REMEMBERED:
            self._named.popitem(last=False)
        return key


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
