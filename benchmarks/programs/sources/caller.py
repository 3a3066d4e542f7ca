"""The client that gives the truth. It runs in a pod, and shares no code with the product.

Each argument is `NAME=KIND://ADDRESS:PORT`. For each, it sends five requests a second on fresh connections and five on
kept ones, and never sends one again. It prints a line for each: when it began, the name, the connection, the outcome.
"""

import contextlib
import http.client
import queue
import select
import sys
import threading
import time
from urllib.parse import urlsplit

import grpc

RATE, PATIENCE = 5, 15
REQUESTS = {"http": ("GET", "/"), "etcd": ("POST", "/v3/kv/put", b'{"key": "YQ==", "value": "Yg=="}')}
printing = threading.Lock()


class Web:
    def __init__(self, url, keeps):
        self.url, self.keeps, self.pool = url, keeps, queue.SimpleQueue()

    def connection(self):
        with contextlib.suppress(queue.Empty):
            while True:
                kept = self.pool.get_nowait()
                if not select.select([kept.sock], [], [], 0)[0]:
                    return kept
                kept.close()  # the server closed it while it was idle
        return http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE)

    def ask(self):
        connection, began = self.connection(), time.monotonic()
        was_idle = connection.sock is not None
        try:
            connection.request(*REQUESTS[self.url.scheme])
            response = connection.getresponse()
            response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            # The server closed the idle connection just as the request left. That is no failure of the server.
            return "crossed" if was_idle and time.monotonic() - began < 0.05 else type(error).__name__
        if self.keeps and connection.sock:
            self.pool.put(connection)
        else:
            connection.close()
        return "ok" if response.status == 200 else str(response.status)


class Grpc:
    def __init__(self, url, keeps):
        self.url = url
        self.kept = self.channel() if keeps else None

    def channel(self):
        return grpc.insecure_channel(self.url.netloc, [("grpc.use_local_subchannel_pool", 1)])

    def ask(self):
        with contextlib.nullcontext(self.kept) if self.kept else self.channel() as channel:
            try:
                channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE)
            except grpc.RpcError as error:
                return error.code().name
        return "ok"


def ask(name, way, client):
    began, outcome = time.time(), client.ask()
    with printing:
        print(began, name, way, outcome, flush=True)


clients = []
for argument in sys.argv[1:]:
    name, _, address = argument.partition("=")
    url = urlsplit(address)
    for way in ("fresh", "kept"):
        clients.append((name, way, (Grpc if url.scheme == "grpc" else Web)(url, way == "kept")))
due = time.monotonic()
while True:
    for client in clients:
        threading.Thread(target=ask, args=client, daemon=True).start()
        due += 1 / RATE / len(clients)
        time.sleep(max(due - time.monotonic(), 0))
