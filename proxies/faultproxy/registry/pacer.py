"""Relays TCP in front of mitmproxy's listener, and slows or breaks response bodies.

mitmproxy's `stream` callback cannot wait without blocking every flow. Here a slow read pushes back through mitmproxy
to the registry, so memory stays flat. The addon finds a flow's `Link` by its client address and sets its `shape`.
A blob that is to pass untouched does not go through mitmproxy: the addon sets the link's `download` instead.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from .budget import BandwidthBudget
from .downloads import Download, Downloader

_CHUNK = 1 << 18
_QUIET_SECONDS = 0.3  # containerd asks for its next layer sooner than this
_TLS_HANDSHAKE = b"\x16"
_NO_TLS = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


type AtBreak = Literal["reset", "truncate", "resume"]


@dataclass
class Shape:
    """This says what happens to the next response's body."""

    budget: BandwidthBudget | None = None
    break_at: int | None = None
    on_break: Callable[[], Awaitable[AtBreak]] | None = None


@dataclass
class Link:
    upstream: int
    shape: Shape | None = None
    in_flight: bool = False
    from_proxy: bool = False
    ends_in_reset: bool = False  # if the response breaks off
    downloader: Downloader = field(default_factory=Downloader)
    download: Download | None = None  # is sent in place of mitmproxy's next response, which has no body


class Pacer:
    def __init__(self, inner: tuple[str, int]) -> None:
        self._inner = inner
        self._servers: list[asyncio.Server] = []
        self._last_activity = 0.0
        self.links: dict[int, Link] = {}  # by the inner connection's port

    async def listen(self, upstream: int, port: int = 0) -> int:
        server = await asyncio.start_server(partial(self._accept, upstream), "127.0.0.1", port, backlog=512)
        self._servers.append(server)
        return int(server.sockets[0].getsockname()[1])

    def is_busy(self) -> bool:
        """Return whether a transfer is under way. One for another proxy does not count: containerd resumes it there."""
        links = self.links.copy().values()
        awaited = any((link.in_flight or link.download) and not link.from_proxy for link in links)
        return awaited or time.monotonic() - self._last_activity < _QUIET_SECONDS

    async def _accept(self, upstream: int, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with closing(client), suppress(OSError):
            opening = await requests.read(_CHUNK)
            # Ciphertext hides where a body starts. Docker and skopeo try TLS first, and then plain HTTP.
            if opening.startswith(_TLS_HANDSHAKE):
                client.write(_NO_TLS)
            elif opening:
                await self._relay(upstream, opening, requests, client)

    async def _relay(
        self, upstream: int, opening: bytes, requests: asyncio.StreamReader, client: asyncio.StreamWriter
    ) -> None:
        inner = socket.socket()
        # Small segments and buffers keep the registry's side moving evenly, so that it sees no long silence.
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 4096)
        inner.setblocking(False)
        inner.bind(("127.0.0.1", 0))
        port = inner.getsockname()[1]
        link = self.links[port] = Link(upstream)
        try:
            await asyncio.get_running_loop().sock_connect(inner, self._inner)
            # Set earlier, it would halve the speed of what is not slowed. Set later, it would drop segments under way.
            inner.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 15)
            responses, proxy = await asyncio.open_connection(sock=inner)
            proxy.write(opening)
            directions = [
                asyncio.create_task(_copy(requests, proxy)),
                asyncio.create_task(self._deliver(link, responses, client)),
            ]
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            proxy.transport.abort()
            for direction in directions:
                direction.cancel()
            await asyncio.gather(*directions, return_exceptions=True)
        finally:
            del self.links[port]
            await link.downloader.close()

    async def _deliver(self, link: Link, responses: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        shape, head, sent = None, b"", 0
        while data := await responses.read(_CHUNK):
            if link.download or link.shape is not shape:  # HTTP/1.1 has one response at a time, so a new one starts
                head += data
                if (end := head.find(b"\r\n\r\n") + 4) < 4:
                    continue
                opening, shape, data, head, sent = head[:end], link.shape, head[end:], b"", 0
                if not link.download:
                    client.write(opening)
                elif not await self._pass_on(link, link.download, client):
                    break
            if shape and shape.on_break and shape.break_at is not None and sent + len(data) > shape.break_at:
                client.write(data[: shape.break_at - sent])
                data, shape.break_at = data[shape.break_at - sent :], None
                await client.drain()
                if (outcome := await shape.on_break()) != "resume":
                    return _hang_up(client, reset=outcome == "reset")
            sent += len(data)
            rest = memoryview(data)
            while rest:
                size = shape.budget.slice_size if shape and shape.budget else len(rest)
                part, rest = rest[:size], rest[size:]
                if shape and shape.budget:
                    await shape.budget.spend(len(part))
                client.write(part)
                await client.drain()
                if not link.from_proxy:
                    self._last_activity = time.monotonic()
        return _hang_up(client, reset=link.ends_in_reset)

    async def _pass_on(self, link: Link, download: Download, client: asyncio.StreamWriter) -> bool:
        """Send a download at full speed. Return whether the connection can carry another response."""
        client.transport.set_write_buffer_limits(0)  # a piece must be out before the next overwrites it
        async for piece in download.pieces():
            client.write(piece)
            await client.drain()
        client.transport.set_write_buffer_limits()
        if not link.from_proxy:
            self._last_activity = time.monotonic()
        link.ends_in_reset &= not download.is_whole
        if link.download is download:
            link.download = None
        return download.keeps_connection


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while data := await source.read(_CHUNK):
        sink.write(data)
        await sink.drain()


def _hang_up(client: asyncio.StreamWriter, *, reset: bool) -> None:
    if reset:
        client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.transport.abort()
