"""Asks over one connection, in each protocol, and tells a request that was cut from one that never arrived."""

import asyncio
import fcntl
import socket
import struct
import termios
import time
from contextlib import suppress
from typing import NamedTuple

import h11

from chaoskube_shared import traffic
from chaoskube_shared.protobuf import encode

from ..grpc import Channel

_LONGEST_BODY = 1 << 20
_SERVING = b"\x08\x01"
_GRPC_CANCELLED = 1  # gRPC's own server ends a call with this if it comes after the GOAWAY
_GRPC_SERVER_ERRORS = (None, 2, 4, 8, 13, 14, 15)
_CROSSING_SECONDS = 0.25  # a request that crossed the server's close learns of that within a round trip
_TLS_GOODBYE_BYTES = 31  # what TLS may send by itself once the server has closed
_TCP_ESTABLISHED = 1


class OutgoingRequest(NamedTuple):
    host: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class CallRefused(ConnectionError):
    """A gRPC server that is going away has said that it did not begin the call."""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._socket: socket.socket = writer.get_extra_info("socket").dup()  # asyncio may close its own at any time
        self._asked_at = 0.0
        self.answered = False  # some of the present answer has arrived
        self.reusable = False

    async def ask(self, request: OutgoingRequest, *, keep: bool) -> str:
        self.answered = self.reusable = False
        self._asked_at = time.monotonic()
        return await self._exchange(request, keep=keep)

    def is_open(self) -> bool:
        """Ask the kernel, which knows of the server's close before a busy event loop does."""
        state = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
        return state == _TCP_ESTABLISHED and not (self._reader.at_eof() or self._writer.is_closing())

    def crossed_the_close(self) -> bool:
        """Return whether the server closed the connection without having read the request.

        A server that has read a request ends with a FIN, and all that was sent is acknowledged. Its kernel answers one
        that it has not read with a reset, or has not acknowledged it when the FIN arrives.
        """
        if self.answered or time.monotonic() - self._asked_at > _CROSSING_SECONDS:
            return False
        (unacknowledged,) = struct.unpack("i", fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))
        allowed = _TLS_GOODBYE_BYTES if self._writer.get_extra_info("sslcontext") else 0
        return unacknowledged > allowed or isinstance(self._reader.exception(), ConnectionError)

    def close(self, *, at_once: bool = False) -> None:
        if at_once:  # with a reset, so that no port waits for a peer that is gone
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.close()
        self._writer.transport.abort()

    async def _exchange(self, request: OutgoingRequest, *, keep: bool) -> str:
        """Return the outcome of one request. Over plain TCP, to be connected is all."""
        return traffic.OK


class HttpConnection(Connection):
    async def _exchange(self, request: OutgoingRequest, *, keep: bool) -> str:
        protocol = h11.Connection(h11.CLIENT)
        headers = {"Host": request.host, "User-Agent": "chaoskube-faults", "Accept": "*/*"}
        headers |= {name.title(): value for name, value in request.headers.items()}
        if request.body or request.method in ("POST", "PUT", "PATCH"):
            headers["Content-Length"] = str(len(request.body))
        if not keep:
            headers["Connection"] = "close"
        head = protocol.send(h11.Request(method=request.method, target=request.path, headers=list(headers.items())))
        self._writer.write(head + protocol.send(h11.Data(request.body)))
        protocol.send(h11.EndOfMessage())
        status = size = 0
        while size <= _LONGEST_BODY and not isinstance(event := await self._next(protocol), h11.EndOfMessage):
            if isinstance(event, h11.Response):
                status = event.status_code
            elif isinstance(event, h11.Data):
                size += len(event.data)
        self.reusable = protocol.our_state is protocol.their_state is h11.DONE
        if status >= 500:
            return traffic.SERVER_ERROR
        return str(status) if status >= 400 else traffic.OK

    async def _next(self, protocol: h11.Connection) -> object:
        data = None
        try:
            while (event := protocol.next_event()) is h11.NEED_DATA:
                protocol.receive_data(data := await self._reader.read(1 << 16))
                self.answered = self.answered or bool(data)
        except h11.RemoteProtocolError:
            if data == b"":
                raise ConnectionResetError from None
            raise
        if isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError
        return event


class GrpcConnection(Connection):
    _channel: Channel | None = None

    async def _exchange(self, request: OutgoingRequest, *, keep: bool) -> str:
        self._channel = channel = self._channel or Channel(request.host, metadata=request.headers)
        with suppress(TimeoutError):  # a gRPC library reads while it is idle, and so knows of a GOAWAY
            async with asyncio.timeout(0):
                channel.receive(await self._reader.read(1 << 16))
        if channel.is_going_away:
            raise CallRefused
        call = channel.start("/grpc.health.v1.Health/Check", encode(1, request.path.strip("/").encode()))
        while not call.done:
            self._writer.write(channel.outgoing())
            channel.receive(await self._reader.read(1 << 16))
            self.answered = bool(call.body)
        crossed_the_goaway = channel.is_going_away and time.monotonic() - self._asked_at <= _CROSSING_SECONDS
        if call.refused or (call.status == _GRPC_CANCELLED and crossed_the_goaway):
            raise CallRefused
        self.reusable = not channel.is_going_away
        if call.status == 0 and call.message == _SERVING:
            return traffic.OK
        return traffic.SERVER_ERROR if call.status in (0, *_GRPC_SERVER_ERRORS) else f"gRPC status {call.status}"
