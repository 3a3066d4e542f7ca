"""Answers HTTP, HTTPS and gRPC health checks on each port among its arguments, until SIGTERM.

With `--listens-after=SECONDS` it starts slowly. With `--calls=HOST:PORT` it answers 502 while that port is shut.
`--answers-after=SECONDS`, `--serves-after-sigterm=SECONDS` and `--finishes-requests` act out a program's facts.
It runs in a pod with only the modules that it imports here, under any user, and writes no file.
"""

import base64
import json
import os
import signal
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler

IDENTITY = "/.stand-in/identity.pem"
INJECTING = "/stand-in-injects/"  # at a path under this, it adds an annotation to each pod
_TLS_HANDSHAKE, _HTTP2_PREFACE = b"\x16", b"PRI"
_SERVING = b"\x00\x00\x00\x00\x02\x08\x01"  # one gRPC message: HealthCheckResponse{status: SERVING}
_CONNECT_SECONDS = 2
_called: list[str] = []
_answer_delays: list[float] = []
_in_flight: set[object] = set()
_closing = threading.Event()


class _StandInHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> None:
        _in_flight.add(self)
        try:
            time.sleep(sum(_answer_delays))
            self._reply()
        finally:
            _in_flight.discard(self)

    def _reply(self) -> None:
        body = _reply_to(self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path)
        self.send_response(200 if all(map(_is_open, _called)) else 502)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if "Transfer-Encoding" in self.headers or _closing.is_set():  # a body in chunks was not read
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _answer

    def log_message(self, *_: object) -> None:
        pass


def _is_open(address: str) -> bool:
    host, _, port = address.partition(":")
    with suppress(OSError), socket.socket() as peer:
        peer.settimeout(_CONNECT_SECONDS)
        peer.connect((host, int(port)))
        return True
    return False


def _reply_to(body: bytes, path: str) -> bytes:
    """Return an answer's body. As an admission webhook, it allows everything and as a rule changes nothing."""
    with suppress(ValueError, KeyError, TypeError):
        review = json.loads(body)
        response = {"uid": review["request"]["uid"], "allowed": True}
        if path.startswith(INJECTING) and review["request"]["kind"]["kind"] == "Pod":
            mark = {f"stand-in.chaoskube-faults/{path.removeprefix(INJECTING).partition('?')[0]}": "injected"}
            annotations = (review["request"]["object"]["metadata"].get("annotations") or {}) | mark
            patch = json.dumps([{"op": "add", "path": "/metadata/annotations", "value": annotations}])
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        return json.dumps({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).encode()
    return b'{"stand-in": true}\n'


def _serve_grpc(peer: socket.socket) -> None:
    from h2 import config, connection, events  # slow to import, and few pods need it

    session = connection.H2Connection(config.H2Configuration(client_side=False))
    session.initiate_connection()
    while data := peer.recv(1 << 16):
        for event in session.receive_data(data):
            if isinstance(event, events.DataReceived):
                session.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                session.send_headers(event.stream_id, [(":status", "200"), ("content-type", "application/grpc")])
                session.send_data(event.stream_id, _SERVING)
                session.send_headers(event.stream_id, [("grpc-status", "0")], end_stream=True)
        peer.sendall(session.data_to_send())


@cache
def _tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(IDENTITY)
    return context


def _serve(peer: socket.socket) -> None:
    """Serve one connection. Its first bytes tell the protocol, so a port needs no setting."""
    with suppress(OSError, ValueError), peer:
        opening = peer.recv(len(_HTTP2_PREFACE), socket.MSG_PEEK)
        if opening == _HTTP2_PREFACE:
            _serve_grpc(peer)
        elif opening.startswith(_TLS_HANDSHAKE):
            with _tls().wrap_socket(peer, server_side=True) as secured:
                _StandInHandler(secured, ("", 0), None)  # type: ignore[arg-type]
        elif opening:
            _StandInHandler(peer, ("", 0), None)  # type: ignore[arg-type]


def _accept(listener: socket.socket) -> None:
    while not _closing.is_set():
        with suppress(OSError):
            threading.Thread(target=_serve, args=(listener.accept()[0],), daemon=True).start()


def main(arguments: list[str]) -> None:
    def values_of(prefix: str) -> list[float]:
        return [float(word.removeprefix(prefix)) for word in arguments if word.startswith(prefix)]

    ports = [int(word) for word in arguments if word.isdecimal()]
    _called.extend(word.removeprefix("--calls=") for word in arguments if word.startswith("--calls="))
    _answer_delays.extend(values_of("--answers-after="))
    stops = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    if signal.sigtimedwait(stops, sum(values_of("--listens-after="))):
        return
    listeners = []
    for port in ports:
        try:
            listener = socket.create_server(("", port), backlog=512)
        except OSError as error:
            print(f"Cannot listen on {port}: {error}", flush=True)
        else:
            listeners.append(listener)
            threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    print(f"A stand-in for this image, with the ports {ports}", flush=True)
    signal.sigwait(stops)
    time.sleep(sum(values_of("--serves-after-sigterm=")))
    if "--finishes-requests" in arguments:
        _closing.set()
        for listener in listeners:
            listener.shutdown(socket.SHUT_RDWR)
        time.sleep(0.1)  # for a connection that it has just accepted
        while _in_flight:
            time.sleep(0.01)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
