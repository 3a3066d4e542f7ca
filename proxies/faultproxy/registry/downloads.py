"""Downloads a blob that the fault does not select, without mitmproxy, which would double the time of its pull.

The request is the one that mitmproxy would send, under the same TLS settings. If it gets no answer here, mitmproxy
sends it after all. A redirect around the proxy would cost even less, but containerd would then reach the host without
its CA, client certificate and headers, and an older fault on the same registry would lose its hit.
"""

import asyncio
import mmap
import socket
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

import h11
from mitmproxy import http

from ..trust import Trust

_BUFFER_BYTES = 1 << 18
_GATHER_SECONDS = 0.001  # waking for each packet would cost more than relaying it
_CONNECT_SECONDS = 5  # a slower host is left to mitmproxy


@dataclass
class Download:
    """This is a response whose head has arrived."""

    response: http.Response
    _host: socket.socket
    _protocol: h11.Connection
    is_whole: bool = False

    async def pieces(self) -> AsyncIterator[bytes | memoryview]:
        """Yield the head as it is now, and the body as the host frames it. Each piece overwrites the one before."""
        head = self.response.data
        yield b"%b %d %b\r\n%b\r\n" % (head.http_version, head.status_code, head.reason, bytes(head.headers))
        buffer = memoryview(mmap.mmap(-1, _BUFFER_BYTES))  # on some CPUs, copies to an unaligned one are slow
        piece: bytes | memoryview = self._protocol.trailing_data[0]
        left = self._stated_size()
        with suppress(h11.ProtocolError):
            while True:
                if left is None:
                    self.is_whole = self._has_ended()
                else:  # h11 would copy each byte twice
                    piece = piece[:left]
                    left -= len(piece)
                    self.is_whole = not left
                yield piece
                if self.is_whole:
                    break
                # Even a host that is always ready must leave the other transfers their turn.
                await asyncio.sleep(0 if len(piece) == len(buffer) else _GATHER_SECONDS)
                if not (piece := await _receive(self._host, buffer)):
                    break
                if left is None:
                    self._protocol.receive_data(bytes(piece))
        if not self.keeps_connection:
            self._host.close()

    @property
    def keeps_connection(self) -> bool:
        closes = "close" in self.response.headers.get("Connection", "").lower() or self.response.is_http10
        return self.is_whole and not closes

    def _stated_size(self) -> int | None:
        headers = self.response.headers
        if self.response.status_code in (200, 206) and "Transfer-Encoding" not in headers:
            return int(headers["Content-Length"]) if "Content-Length" in headers else None
        return None

    def _has_ended(self) -> bool:
        while isinstance(event := self._protocol.next_event(), h11.Data):
            pass
        return isinstance(event, h11.EndOfMessage)


class Downloader:
    """This serves one connection of the client, and keeps one to each host for as long."""

    def __init__(self) -> None:
        self._hosts: dict[tuple[str, str, int], socket.socket] = {}
        self._asking: asyncio.Task[Download | None] | None = None
        self._is_closed = False

    async def start(self, request: http.Request, trust: Trust) -> Download | None:
        """Send a request that has no body. Return None if no answer came."""
        if self._is_closed:
            return None
        self._asking = asking = asyncio.create_task(self._ask(request, trust))
        await asyncio.wait([asking])
        return None if asking.cancelled() else asking.result()

    async def close(self) -> None:
        self._is_closed = True
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])
        for host in self._hosts.values():
            host.close()

    async def _ask(self, request: http.Request, trust: Trust) -> Download | None:
        address, protocol = (request.scheme, request.host, request.port), h11.Connection(h11.CLIENT)
        host = self._hosts.get(address)
        try:
            asked = h11.Request(method="GET", target=request.data.path, headers=list(request.headers.fields))
            if not host or host.fileno() < 0:
                host = self._hosts[address] = await asyncio.to_thread(_connect, *address, trust)
            host.sendall(protocol.send(asked) + protocol.send(h11.EndOfMessage()))
            buffer = memoryview(bytearray(1 << 14))
            while not isinstance(head := protocol.next_event(), h11.Response):  # h11 raises if the host has closed
                if head is h11.NEED_DATA:
                    protocol.receive_data(bytes(await _receive(host, buffer)))
        except (OSError, ValueError, h11.ProtocolError):
            if host:
                host.close()
            return None
        version, headers = b"HTTP/" + head.http_version, http.Headers(head.headers.raw_items())
        response = http.Response(version, head.status_code, head.reason, headers, None, None, time.time(), None)
        return Download(response, host, protocol)


def _connect(scheme: str, name: str, port: int, trust: Trust) -> socket.socket:
    tls = trust.context if scheme == "https" else None
    host = socket.create_connection((name, port), _CONNECT_SECONDS)
    host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if tls:
        host = tls.wrap_socket(host, server_hostname=name)
    host.setblocking(False)
    return host


async def _receive(host: socket.socket, buffer: memoryview) -> memoryview:
    """Return all that has arrived and fits, which is nothing once the connection has ended.

    asyncio's own streams take over twice the CPU time, since they allocate and copy for each piece.
    """
    size = 0
    while True:
        try:
            while size < len(buffer) and (more := host.recv_into(buffer[size:])):  # TLS gives 16 KiB at a time
                size += more
        except (BlockingIOError, ssl.SSLWantReadError):
            if not size:
                await _until_readable(host)
                continue
        except OSError:
            pass
        return buffer[:size]


async def _until_readable(host: socket.socket) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(host.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(host.fileno())
