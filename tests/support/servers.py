"""Real HTTP servers for the proxies to stand in front of."""

import socket
import ssl
import tempfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from chaoskube_faults._sandbox.isolation.sockets import serving


@contextmanager
def http_server(answer, identity=None, listener=None, host="127.0.0.1"):
    """`answer(request)` gives a status, headers and a body: bytes, or a size and its chunks. Yields `host:port`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            size, chunks = (len(body), [body]) if isinstance(body, bytes) else body
            self.send_response(status)
            for name, value in {**headers, "Content-Length": size}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks if self.command != "HEAD" else ():
                self.wfile.write(chunk)

        do_GET = do_HEAD = do_POST = respond

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if identity:
        with tempfile.NamedTemporaryFile("w") as file:
            print(identity.pem, file=file, flush=True)
            tls.load_cert_chain(file.name)

    def handle(connection):
        with suppress(OSError), tls.wrap_socket(connection, server_side=True) if identity else connection as stream:
            Handler(stream, ("", 0), None)

    listener = listener or socket.socket()
    with serving(listener, (host, 0), handle):
        yield f"{host}:{listener.getsockname()[1]}"


def ranged(request, content):
    """A blob's answer, with `Range` as registries support it."""
    if not (wanted := request.headers.get("Range")):
        return 200, {}, content
    start = int(wanted.removeprefix("bytes=").partition("-")[0])
    return 206, {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}, content[start:]
