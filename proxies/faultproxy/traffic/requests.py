"""Sends one request, in each protocol. No redirect is followed."""

import asyncio
import errno
import ipaddress
import itertools
import random
import socket
import ssl
from collections import deque
from contextlib import suppress

import h11

from chaoskube_shared import traffic
from chaoskube_shared.traffic import Content, TrafficRules

from .connections import CallRefused, Connection, GrpcConnection, HttpConnection, OutgoingRequest

_KEPT = 4  # idle connections, used in turn, so that they reach several pods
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


def _any_address_like(address: str) -> str | None:
    """Return the wildcard address of its family, or None for a name. With it, asyncio needs no thread for a lookup."""
    with suppress(ValueError):
        return str(type(ipaddress.ip_address(address))(0))
    return None


class Sender:
    def __init__(self, rules: TrafficRules, content: Content | None = None) -> None:
        self._rules = rules
        self._content = content or Content()
        self._idle: deque[Connection] = deque()
        ports = source_ports(rules.rate)
        first = random.randrange(len(ports))  # an earlier client may have had this pod's address
        self._ports = itertools.islice(itertools.cycle(ports), first, None)
        self._any_local_address = _any_address_like(rules.address)
        self._tls = None
        if rules.protocol == "https":
            # A Service's certificate seldom names its cluster address.
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    async def send(self, *, keep: bool, other_path: str | None = None) -> str:
        """Send a request, and return its outcome. With `keep`, it goes over a kept-alive connection."""
        rules, content = self._rules, self._content
        request = OutgoingRequest(rules.host, rules.method, rules.path, content.headers, content.body.encode())
        if other_path:
            request = request._replace(method="GET", path=other_path, body=b"")
        try:
            async with asyncio.timeout(self._rules.timeout):
                return await self._send(request, keep=keep)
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

    async def _send(self, request: OutgoingRequest, *, keep: bool) -> str:
        if keep and len(self._idle) >= _KEPT:
            kept = self._idle.popleft()
            try:
                if kept.is_open() and (outcome := await self._ask_again(kept, request)):
                    return outcome
            finally:
                if kept not in self._idle:
                    kept.close(at_once=True)
        try:
            return await self._ask_anew(request, keep=keep)
        except CallRefused:  # every gRPC library tries such a call once more
            return await self._ask_anew(request, keep=keep)

    async def _ask_again(self, kept: Connection, request: OutgoingRequest) -> str | None:
        """Ask on a kept connection. Return None if the request is to be sent on a new one instead."""
        try:
            return await self._ask(kept, request, keep=True)
        except CallRefused:
            return None
        except OSError:
            # A server may close an idle connection at any time. A browser takes every close before an answer for that.
            if self._rules.connections != "browser":
                return None if kept.crossed_the_close() else traffic.CUT
            if kept.answered:
                raise
            return None

    async def _ask_anew(self, request: OutgoingRequest, *, keep: bool) -> str:
        kind = {"tcp": Connection, "grpc": GrpcConnection}.get(self._rules.protocol, HttpConnection)
        connection = kind(*await self._connect())
        try:
            return await self._ask(connection, request, keep=keep)
        except BaseException:
            connection.close(at_once=True)
            raise

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        rules = self._rules
        while True:
            try:
                return await asyncio.open_connection(
                    rules.address,
                    rules.port,
                    local_addr=(self._any_local_address, next(self._ports)),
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
            await asyncio.sleep(0)  # a taken port fails without a wait, so no timeout could end the search

    async def _ask(self, connection: Connection, request: OutgoingRequest, *, keep: bool) -> str:
        outcome = await connection.ask(request, keep=keep)
        if keep and connection.reusable and len(self._idle) < 2 * _KEPT:
            self._idle.append(connection)
        else:
            connection.close()
        return outcome
