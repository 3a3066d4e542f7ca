"""A loopback proxy in front of the sandbox's API server, which is slow, busy and unreliable on demand."""

import base64
import http.client
import json
import random
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from chaoskube_faults._sandbox.isolation.sockets import serving
from chaoskube_shared.kube import wake_reader

_PASSED_ON = ("Authorization", "Content-Type", "Accept", "User-Agent")


class Mishap(NamedTuple):
    status: int = 0  # 0 cuts the connection
    applied: bool = False  # the API server gets the request first
    retry_after: int | None = None
    after: float = 0  # a stream is cut when it has run this long


BUSY = Mishap(429, retry_after=1)
CUT, CUT_AFTERWARDS = Mishap(), Mishap(applied=True)


def at_random(seed, share=0.2):
    """The nth request of a kind always fares alike, however the threads take turns."""
    counts, lock = Counter(), threading.Lock()
    kinds = [BUSY, BUSY, Mishap(500), Mishap(503), Mishap(502, True), Mishap(504, True), CUT, CUT_AFTERWARDS]

    def choose(method, target):
        kind = method, "watch=" in target, *target.partition("?")[0].split("/")[1:3]
        with lock:
            counts[kind] += 1
            dice = random.Random(f"{seed} {kind} {counts[kind]}")
        if dice.random() < share:
            return dice.choice(kinds)
        is_stream = "watch=" in target or "follow=" in target
        return Mishap(applied=True, after=dice.uniform(1, 10)) if is_stream and dice.random() < 0.5 else None

    return choose


class RoughWay:
    def __init__(self, sandbox, delay):
        self.config = json.loads((sandbox.folder / "kubeconfig").read_text())
        self.choose = lambda method, target: None
        self.seen = []  # method, target, mishap and time
        self.delay = delay
        self.streams = set()
        authority = base64.b64decode(self.config["clusters"][0]["cluster"]["certificate-authority-data"])
        self._trust = ssl.create_default_context(cadata=authority.decode())
        self._upstream = sandbox.api.address.removeprefix("https://")

    def script(self, method, part, *mishaps):
        """For the next requests whose target holds `part`."""
        left = list(mishaps)
        self.choose = lambda m, target: left.pop(0) if left and m == method and part in target else None

    def times(self, method, part):
        return [at for m, target, _, at in self.seen if m == method and part in target]

    def cut_streams(self):
        for peer in list(self.streams):
            wake_reader(peer)

    def pass_on(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        mishap = self.choose(request.command, request.path)
        self.seen.append((request.command, request.path, mishap, time.monotonic()))
        time.sleep(self.delay)
        if not mishap or mishap.applied:
            with closing(http.client.HTTPSConnection(self._upstream, context=self._trust)) as upstream:
                headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
                upstream.request(request.command, request.path, body, headers)
                peer, response = upstream.sock, upstream.getresponse()
                if not mishap or mishap.after:
                    return self._relay(request, peer, response, mishap)
        if not mishap.status:
            raise ConnectionAbortedError
        text = json.dumps({"kind": "Status", "code": mishap.status, "message": "Please try again later."}).encode()
        request.send_response(mishap.status)
        if mishap.retry_after:
            request.send_header("Retry-After", mishap.retry_after)
        request.send_header("Content-Length", len(text))
        request.end_headers()
        request.wfile.write(text)
        return None

    def _relay(self, request, peer, response, mishap):
        timer = threading.Timer(mishap.after if mishap else 3600, wake_reader, [peer])
        timer.daemon = True
        timer.start()
        if "watch=" in request.path or "follow=" in request.path:
            self.streams.add(peer)
        try:
            request.send_response(response.status)
            for name in ("Content-Type", "Retry-After"):
                if value := response.getheader(name):
                    request.send_header(name, value)
            request.send_header("Transfer-Encoding", "chunked")
            request.end_headers()
            while data := response.read1():
                request.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            request.wfile.write(b"0\r\n\r\n")
        finally:
            timer.cancel()
            self.streams.discard(peer)


@contextmanager
def rough_way(sandbox, folder, authority, delay=0):
    """Writes `kubeconfig` and `ca.crt` in `folder`, which lead through it."""
    way, tls = RoughWay(sandbox, delay), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (folder / "server.pem").write_text(authority.issue("127.0.0.1").pem)
    (folder / "ca.crt").write_text(authority.certificate_pem)
    tls.load_cert_chain(folder / "server.pem")

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def respond(self):
            way.pass_on(self)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            pass

    def handle(connection):
        with suppress(OSError, http.client.HTTPException), tls.wrap_socket(connection, server_side=True) as stream:
            Handler(stream, ("", 0), None)

    with serving(listener := socket.socket(), ("127.0.0.1", 0), handle):
        way.port = listener.getsockname()[1]
        way.config["clusters"][0]["cluster"] = {
            "server": f"https://127.0.0.1:{way.port}",
            "certificate-authority": "ca.crt",
        }
        (folder / "kubeconfig").write_text(json.dumps(way.config))
        try:
            yield way
        finally:
            way.cut_streams()
