"""Passes DNS queries on to one server, over UDP and TCP, unless `harm` decides otherwise.

mitmproxy's own DNS mode takes the queries of one socket in turn. A resolver sends two at once, for IPv4 and IPv6, so
their delays would add up.
"""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from mitmproxy.dns import DNSMessage
from mitmproxy.net.dns import classes, domain_names, response_codes, types

from chaoskube_shared.behaviours.dns import Outcome

type Address = tuple[str, int]

_CODES = {"servfail": response_codes.SERVFAIL, "nxdomain": response_codes.NXDOMAIN}
_UPSTREAM_SECONDS = 10
_LARGEST = 65535
_RECURSION_DESIRED = 0x100


class Resolver(asyncio.DatagramProtocol):
    def __init__(self, upstream: Address, harm: Callable[[str], Awaitable[Outcome | None]]) -> None:
        """`harm` takes the name of a query, in lower case. It may wait, and returns how the query fails, if it does."""
        self._upstream = upstream
        self._family = socket.AF_INET6 if ":" in upstream[0] else socket.AF_INET
        self._harm = harm
        self._tasks: set[asyncio.Task[None]] = set()

    async def listen(self, host: str, port: int) -> None:
        loop = asyncio.get_running_loop()
        self._datagrams, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=(host, port))
        self._streams = await asyncio.start_server(self._serve_stream, host, port)

    def close(self) -> None:
        self._datagrams.close()
        self._streams.close()

    def datagram_received(self, query: bytes, caller: tuple[str | Any, int]) -> None:
        self._start(self._answer(query, self.ask_over_udp, lambda answer: self._datagrams.sendto(answer, caller)))

    async def ask_over_udp(self, query: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        with socket.socket(self._family, socket.SOCK_DGRAM) as upstream:
            upstream.setblocking(False)
            upstream.connect(self._upstream)
            upstream.send(query)
            return await loop.sock_recv(upstream, _LARGEST)

    async def _ask_over_tcp(self, query: bytes) -> bytes:
        reader, writer = await asyncio.open_connection(*self._upstream)
        try:
            writer.write(_framed(query))
            return await _read_frame(reader)
        finally:
            writer.close()

    async def _serve_stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            while query := await _read_frame(reader):
                self._start(self._answer(query, self._ask_over_tcp, lambda answer: writer.write(_framed(answer))))
        writer.close()

    async def _answer(
        self, query: bytes, ask: Callable[[bytes], Awaitable[bytes]], send: Callable[[bytes], None]
    ) -> None:
        try:
            message = DNSMessage.unpack(query)
        except (struct.error, ValueError):
            return
        outcome = await self._harm(message.question.name.lower()) if message.question else None
        if outcome in _CODES:
            failure = message.fail(_CODES[outcome])
            failure.recursion_available = True
            send(failure.packed)
        elif not outcome:
            with suppress(OSError, EOFError):  # the caller then meets the same silence as without the proxy
                send(await asyncio.wait_for(ask(query), _UPSTREAM_SECONDS))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def query_for(name: str) -> bytes:
    """Build a query for a name's IPv4 address."""
    header = struct.pack("!6H", 1, _RECURSION_DESIRED, 1, 0, 0, 0)  # its id, its flags, and one question
    return header + domain_names.pack(name) + struct.pack("!2H", types.A, classes.IN)


def _framed(message: bytes) -> bytes:
    return len(message).to_bytes(2) + message


async def _read_frame(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
