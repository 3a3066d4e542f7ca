"""Passes TCP connections on to a Service's pods, late or not at all. It reads none of their bytes.

mitmproxy's own TCP mode cannot do this: it waits for each piece in turn, which adds the delays up, and it cannot reset.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from chaoskube_shared.lines import HitCounter
from chaoskube_shared.samples import Samples

type Address = tuple[str, int]

_PIECE = 64 << 10
_HELD_BYTES = 4 << 20  # for each connection. Beyond that, its server must wait.
_FIRST_WORD_SECONDS = 0.2  # a caller may be waiting for the server to speak first
_QUIET_SECONDS = 0.05


@dataclass(eq=False)
class _Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    forwarding: asyncio.Task[None] | None = None
    answers: asyncio.Queue[tuple[float, float, bytes]] = field(default_factory=asyncio.Queue)  # arrival and delay
    held_bytes: int = 0
    has_room: asyncio.Event = field(default_factory=asyncio.Event)
    has_asked: bool = False  # and no answer has begun since
    was_answered: bool = False
    moved_at: float = field(default_factory=time.monotonic)

    @property
    def is_quiet(self) -> bool:
        return not self.has_asked and not self.held_bytes and time.monotonic() - self.moved_at > _QUIET_SECONDS

    def reset(self) -> None:
        with suppress(OSError):
            self.writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        self.writer.transport.abort()


class Relay:
    def __init__(
        self, host: str, ports: list[int], choose_pod: Callable[[int, str], Address | None], own_server: Address
    ) -> None:
        """`choose_pod` takes one of `ports` and the caller's address. `own_server` answers with an HTTP status."""
        self.hits = HitCounter()
        self.delays = Samples()
        self.arrivals = 0
        self.own_calls: set[Address] = set()  # where its connections to `own_server` come from
        self._host, self._ports, self._choose_pod, self._own_server = host, ports, choose_pod, own_server
        self._delay, self._outcome = 0.0, ""
        self._servers: list[asyncio.Server] = []
        self._connections: set[_Connection] = set()
        self._unharmed = asyncio.Event()

    @property
    def has_connections(self) -> bool:
        return bool(self._connections)

    async def act(self, delay: float = 0, outcome: str = "") -> None:
        """Treat all connections so from now on, the open ones too. With no argument, they pass unharmed."""
        is_new, self._delay, self._outcome = outcome != self._outcome, delay, outcome
        self._unharmed.clear() if delay or outcome else self._unharmed.set()
        if outcome == "refuse":
            while self._servers:
                self._servers.pop().close()
        elif not self._servers:
            for port in self._ports:
                self._servers.append(
                    await asyncio.start_server(partial(self._serve, port), self._host, port, backlog=1024)
                )
        for connection in self._connections if is_new else ():
            if connection.forwarding:
                connection.forwarding.cancel()

    def close_quiet_connections(self) -> None:
        for connection in self._connections:
            if connection.is_quiet and connection.forwarding:
                connection.forwarding.cancel()

    async def _serve(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.arrivals += 1
        self._connections.add(connection := _Connection(reader, writer))
        try:
            if not self._outcome or self._outcome.isdigit():
                connection.forwarding = asyncio.create_task(self._forward(connection, port))
                await asyncio.wait([connection.forwarding])
            if not connection.forwarding or connection.forwarding.cancelled():
                await self._fail(connection)
            else:
                connection.forwarding.result()
        except* OSError:
            connection.reset()
        finally:
            self._connections.discard(connection)
            writer.close()

    async def _fail(self, connection: _Connection) -> None:
        """Give a connection the outcome. For a status, an open one is only closed, so that its caller comes anew."""
        if not self._outcome or self._outcome.isdigit():
            return
        self.hits.add()
        if self._outcome == "hang":
            await _first_of(self._unharmed.wait(), _discard(connection.reader))
        elif not connection.forwarding:  # or else its caller might see the reset as a failure to connect
            await _first_of(asyncio.sleep(_FIRST_WORD_SECONDS), connection.reader.read(1))
        connection.reset()

    async def _forward(self, connection: _Connection, port: int) -> None:
        caller = (connection.writer.get_extra_info("peername") or ("",))[0]
        if not (address := self._own_server if self._outcome else self._choose_pod(port, caller)):
            raise ConnectionRefusedError("the Service has no Ready pod")
        reader, writer = await asyncio.open_connection(*address)
        source = writer.get_extra_info("sockname")
        if address == self._own_server:
            self.own_calls.add(source)
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(self._send_requests(connection, writer))
                reading = directions.create_task(self._read_answers(connection, reader))
                await self._send_answers(connection)
                if not await reading:
                    raise ConnectionResetError("the pod has reset the connection")
                connection.writer.write_eof()
        finally:
            self.own_calls.discard(source)
            writer.close()

    async def _send_requests(self, connection: _Connection, writer: asyncio.StreamWriter) -> None:
        while piece := await connection.reader.read(_PIECE):
            connection.has_asked, connection.moved_at = True, time.monotonic()
            writer.write(piece)
            try:
                await writer.drain()
            except OSError:  # what the pod said before it left must still arrive
                return
        with suppress(OSError):
            writer.write_eof()

    async def _read_answers(self, connection: _Connection, reader: asyncio.StreamReader) -> bool:
        """Queue what the pod sends, and return whether it ended without a reset."""
        try:
            while piece := await reader.read(_PIECE):
                if self._delay and (connection.has_asked or not connection.was_answered):
                    self.hits.add()
                connection.has_asked, connection.was_answered = False, True
                connection.answers.put_nowait((time.monotonic(), self._delay, piece))
                connection.held_bytes += len(piece)
                while connection.held_bytes > _HELD_BYTES:
                    connection.has_room.clear()
                    await connection.has_room.wait()
        except OSError:
            return False
        finally:
            connection.answers.put_nowait((0, 0, b""))
        return True

    async def _send_answers(self, connection: _Connection) -> None:
        while True:
            arrived, delay, piece = await connection.answers.get()
            if not piece:
                return
            if (left := arrived + delay - time.monotonic()) > 0:
                try:
                    await asyncio.wait_for(self._unharmed.wait(), left)
                except TimeoutError:
                    self.delays.add(time.monotonic() - arrived)
            connection.writer.write(piece)
            await connection.writer.drain()
            connection.held_bytes, connection.moved_at = connection.held_bytes - len(piece), time.monotonic()
            connection.has_room.set()


async def _discard(reader: asyncio.StreamReader) -> None:
    while await reader.read(_PIECE):
        pass


async def _first_of(*waits: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
