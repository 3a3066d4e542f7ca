"""The relay of a Service's connections, between real sockets on loopback."""

import asyncio
import functools
import random
import time
from contextlib import asynccontextmanager

import pytest

from faultproxy.service.relay import Relay
from support.loops import HOST, free_port, in_a_loop

pytestmark = pytest.mark.tools


async def echo(reader, writer):
    while piece := await reader.read(65536):
        writer.write(piece)
        await writer.drain()
    writer.close()


@asynccontextmanager
async def relay_to(serve, **harm):
    server = await asyncio.start_server(serve, HOST, 0)
    port = free_port()
    relay = Relay(HOST, [port], lambda *_: server.sockets[0].getsockname(), (HOST, 0))
    await relay.act(**harm)
    try:
        yield relay, functools.partial(asyncio.open_connection, HOST, port)
    finally:
        await relay.act(outcome="refuse")
        server.close()


async def ask(reader, writer, word=b"ping"):
    writer.write(word)
    return await reader.readexactly(len(word))


@in_a_loop
async def test_each_answer_is_late_and_counts_once():
    async with relay_to(echo, delay=0.2) as (relay, connect):
        connection, began = await connect(), time.monotonic()
        assert [await ask(*connection), await ask(*connection)] == [b"ping"] * 2
        assert (time.monotonic() - began >= 0.4, relay.hits.count, relay.delays.summary().p50 >= 0.2) == (True, 2, True)


@in_a_loop
async def test_the_delays_of_an_answer_in_many_pieces_do_not_add_up():
    async def drip(reader, writer):
        for _ in range(100):
            writer.write(b".")
            await asyncio.sleep(0.002)
        writer.close()

    async with relay_to(drip, delay=1) as (relay, connect):  # added up, they would outlast the test
        reader, _writer = await connect()
        assert (await reader.read(), relay.hits.count) == (b"." * 100, 1)


@in_a_loop
async def test_more_than_it_holds_arrives_whole_after_a_half_close():
    content = random.Random(0).randbytes(10 << 20)
    async with relay_to(echo, delay=0.05) as (_, connect):
        reader, writer = await connect()
        writer.write(content)
        writer.write_eof()
        assert await reader.read() == content


@in_a_loop
async def test_a_lift_sends_what_is_held_and_a_quiet_connection_is_then_closed():
    async with relay_to(echo, delay=600) as (relay, connect):
        reader, writer = await connect()
        writer.write(b"ping")
        while not relay.hits.count:
            await asyncio.sleep(0.01)
        relay.close_quiet_connections()
        await relay.act()
        while relay.has_connections:
            relay.close_quiet_connections()
            await asyncio.sleep(0.01)
        assert await reader.read() == b"ping"


@pytest.mark.parametrize(("outcome", "error"), [("refuse", ConnectionRefusedError), ("reset", ConnectionResetError)])
@in_a_loop
async def test_open_connections_are_reset_new_ones_fail_and_a_lift_ends_that(outcome, error):
    async with relay_to(echo) as (relay, connect):
        pooled = await connect()
        assert (await ask(*pooled), relay.hits.count) == (b"ping", 0)
        await relay.act(outcome=outcome)
        with pytest.raises(ConnectionResetError):
            await pooled[0].read()
        with pytest.raises(error):
            await ask(*await connect())
        await relay.act()
        assert await ask(*await connect()) == b"ping"


@in_a_loop
async def test_what_is_sent_during_a_hang_never_reaches_the_pod():
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.read())

    async with relay_to(listen, outcome="hang") as (relay, connect):
        reader, writer = await connect()
        writer.write(b"DELETE")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.read(), 0.3)
        await relay.act()
        with pytest.raises(ConnectionResetError):
            await reader.read()
        assert (heard, relay.hits.count) == ([], 1)
