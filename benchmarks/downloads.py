"""A registry that serves a blob of any size, and a client that counts what each of its flows receives."""

import itertools
import selectors
import socket
import time
from contextlib import ExitStack, contextmanager

from . import MIB

ENDLESS = 1 << 40
_CHUNK = bytes(MIB)


def blob(request):
    size = int(request.path.rpartition(":")[2])
    return 200, {}, (size, itertools.repeat(_CHUNK, size // MIB))


def blob_path(size):
    return f"/v2/app/blobs/size:{size}"


@contextmanager
def flows(address, count, new_socket=socket.socket):
    """Yields `receive(seconds)`, which gives each flow's bytes a second over that time."""

    def receive(seconds):
        received, began, buffer = [0] * count, time.monotonic(), bytearray(MIB)
        while (left := began + seconds - time.monotonic()) > 0:
            for key, _ in selector.select(left):
                received[key.data] += key.fileobj.recv_into(buffer)
        taken = time.monotonic() - began
        return [size / taken for size in received]

    with selectors.DefaultSelector() as selector, ExitStack() as stack:
        connections = [stack.enter_context(new_socket()) for _ in range(count)]
        for connection in connections:
            connection.connect(address)
        for number, connection in enumerate(connections):
            connection.sendall(f"GET {blob_path(ENDLESS)} HTTP/1.1\r\nHost: registry\r\n\r\n".encode())
            selector.register(connection, selectors.EVENT_READ, number)
        yield receive
