"""Sends one request, in each protocol. Every one only reads, and no redirect is followed."""

import asyncio
import errno
import itertools
import random
import socket
import ssl
import struct
from collections import deque
from contextlib import suppress

import h11

from chaoskube_shared import traffic
from chaoskube_shared.protobuf import encode
from chaoskube_shared.traffic import TrafficRules

from ..grpc import Channel

_KEPT = 4  # idle connections, used in turn, so that they reach several pods
_LONGEST_BODY = 1 << 20
_SERVING = b"\x08\x01"
_GRPC_SERVER_ERRORS = (None, 2, 4, 8, 13, 14, 15)
_REFUSALS = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
# For two minutes, a node sends a port whose connection got no answer to the same dead pod again. Linux may offer that
# port again within seconds, and the outage would seem to return. So ports are taken in turn.
_PORT_REST = 120
_USUAL_PORTS = range(32768, 61000)
_UNPRIVILEGED_PORTS = range(1024, 65536)


def source_ports(rate: float) -> range:
    """Return enough source ports for each to rest.

    Linux's usual ones are preferred, since a firewall may expect those.
    """
    return _USUAL_PORTS if rate * _PORT_REST <= len(_USUAL_PORTS) else _UNPRIVILEGED_PORTS


class _Connection:
    def __init__(self, rules: TrafficRules, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._rules = rules
        self._reader = reader
        self._writer = writer
        self.answered = False  # some of the present answer has arrived
        self.reusable = False

    async def ask(self, *, keep: bool) -> str:
        """Return the outcome of one request. Over plain TCP, to be connected is all."""
        return traffic.OK

    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self._writer.is_closing())

    def close(self, *, at_once: bool = False) -> None:
        if at_once:  # with a reset, so that no port waits for a peer that is gone
            with suppress(OSError, AttributeError):
                peer = self._writer.get_extra_info("socket")
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()

    async def _receive(self) -> bytes:
        data = await self._reader.read(1 << 16)
        self.answered = self.answered or bool(data)
        return data


class _Http(_Connection):
    async def ask(self, *, keep: bool) -> str:
        self.answered = self.reusable = False
        protocol = h11.Connection(h11.CLIENT)
        headers = [("Host", self._rules.host), ("User-Agent", "chaoskube-faults"), ("Accept", "*/*")]
        if not keep:
            headers.append(("Connection", "close"))
        self._writer.write(protocol.send(h11.Request(method="GET", target=self._rules.path, headers=headers)))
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
                protocol.receive_data(data := await self._receive())
        except h11.RemoteProtocolError:
            if data == b"":
                raise ConnectionResetError from None
            raise
        if isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError
        return event


class _Grpc(_Connection):
    _channel: Channel | None = None

    async def ask(self, *, keep: bool) -> str:
        self.answered = self.reusable = False
        self._channel = channel = self._channel or Channel(self._rules.host)
        call = channel.start("/grpc.health.v1.Health/Check", encode(1, self._rules.path.strip("/").encode()))
        while not call.done:
            self._writer.write(channel.outgoing())
            channel.receive(await self._reader.read(1 << 16))
            self.answered = bool(call.body)
        self.reusable = not channel.is_going_away
        if call.status == 0 and call.message == _SERVING:
            return traffic.OK
        return traffic.SERVER_ERROR if call.status in (0, *_GRPC_SERVER_ERRORS) else f"gRPC status {call.status}"


class Sender:
    def __init__(self, rules: TrafficRules) -> None:
        self._rules = rules
        self._idle: deque[_Connection] = deque()
        ports = source_ports(rules.rate)
        first = random.randrange(len(ports))  # an earlier client may have had this pod's address
        self._ports = itertools.islice(itertools.cycle(ports), first, None)
        self._tls = None
        if rules.protocol == "https":
            # A Service's certificate seldom names its cluster address, and nothing secret is sent.
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    async def send(self, *, keep: bool) -> str:
        """Send a request, and return its outcome. With `keep`, it goes over a kept-alive connection."""
        try:
            async with asyncio.timeout(self._rules.timeout):
                return await self._send(keep=keep)
        except TimeoutError:
            return traffic.TIMED_OUT
        except socket.gaierror:
            return traffic.UNRESOLVED
        except ssl.SSLEOFError:
            return traffic.RESET
        except (ssl.SSLError, h11.ProtocolError):
            return traffic.GARBLED
        except OSError as error:
            return traffic.REFUSED if error.errno in _REFUSALS else traffic.RESET

    async def _send(self, *, keep: bool) -> str:
        if keep and len(self._idle) >= _KEPT:
            kept = self._idle.popleft()
            try:
                if kept.is_open():
                    return await self._ask(kept, keep=True)
                kept.close()
            except OSError:
                # A server may close an idle connection at any time. Browsers and HTTP libraries then try a new one.
                if kept.answered:
                    raise
        kind = {"tcp": _Connection, "grpc": _Grpc}.get(self._rules.protocol, _Http)
        return await self._ask(kind(self._rules, *await self._connect()), keep=keep)

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        rules = self._rules
        while True:
            try:
                return await asyncio.open_connection(
                    rules.address,
                    rules.port,
                    local_addr=(None, next(self._ports)),
                    flags=socket.AI_PASSIVE,  # any local address, of either family
                    all_errors=True,  # a name can have several addresses
                    ssl=self._tls,
                    server_hostname=rules.host.partition(":")[0] if self._tls else None,
                )
            except ExceptionGroup as group:
                errors = {getattr(error, "errno", None): error for error in group.exceptions}
                if errno.EADDRINUSE not in errors:
                    refusals = (errors[number] for number in _REFUSALS if number in errors)
                    raise next(refusals, group.exceptions[0]) from None

    async def _ask(self, connection: _Connection, *, keep: bool) -> str:
        try:
            outcome = await connection.ask(keep=keep)
        except BaseException:
            connection.close(at_once=True)
            raise
        if keep and connection.reusable and len(self._idle) < 2 * _KEPT:
            self._idle.append(connection)
        else:
            connection.close()
        return outcome
