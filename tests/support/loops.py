"""Tests that are coroutines, with servers on loopback."""

import asyncio
import functools
import socket

HOST = "127.0.0.1"


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 60))

    return run


def free_port():
    with socket.create_server((HOST, 0)) as free:
        return free.getsockname()[1]
