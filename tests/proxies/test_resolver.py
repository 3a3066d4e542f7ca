"""The resolver of DNS faults, between real sockets on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
from mitmproxy.dns import DNSMessage
from mitmproxy.net.dns import response_codes

from faultproxy.dns.resolver import Resolver, query_for
from support.loops import HOST, free_port, in_a_loop

pytestmark = pytest.mark.tools


@asynccontextmanager
async def resolver_with(harm):
    """Its upstream knows no name. Yields its address."""

    async def unknown(name):
        return "nxdomain"

    upstream, own = (HOST, free_port()), (HOST, free_port())
    resolvers = {upstream: Resolver((HOST, 1), unknown), own: Resolver(upstream, harm)}
    for address, resolver in resolvers.items():
        await resolver.listen(*address)
    yield own
    for resolver in resolvers.values():
        resolver.close()


async def answers(address, transport, queries, count):
    """Sends all on one socket, and gives the names and codes of the first answers."""
    found, loop = [], asyncio.get_running_loop()
    if transport == "tcp":
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"".join(len(query).to_bytes(2) + query for query in queries))
        found = [await reader.readexactly(int.from_bytes(await reader.readexactly(2))) for _ in range(count)]
        writer.close()
    else:
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as own:
            for query in queries:
                own.sendto(query, address)
            found = [await loop.sock_recv(own, 512) for _ in range(count)]
    return [(message.question.name, message.response_code) for message in map(DNSMessage.unpack, found)]


@pytest.mark.parametrize("transport", ["udp", "tcp"])
@in_a_loop
async def test_a_query_that_waits_is_dropped_or_is_garbled_holds_up_no_other(transport):
    async def harm(name):
        await asyncio.sleep(600 if name == "slow.test" else 0)
        return {"lost.test": "drop", "broken.test": "servfail"}.get(name)

    queries = [b"\xff" * 20, *map(query_for, ["slow.test", "lost.test", "BROKEN.test", "other.test"])]
    async with resolver_with(harm) as address:
        assert await answers(address, transport, queries, 2) == [
            ("BROKEN.test", response_codes.SERVFAIL),
            ("other.test", response_codes.NXDOMAIN),
        ]
