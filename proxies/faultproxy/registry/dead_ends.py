"""Opens ports on the node's loopback where a pull fails before any HTTP, so that the runtime words the failure.

The runtime speaks plain HTTP to the proxy, which redirects only the chosen requests here.
"""

import asyncio
import ipaddress
import socket
import ssl
import tempfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mitmproxy import http

_LOOPBACK = "127.0.0.1"


class DeadEnds:
    def __init__(self) -> None:
        self._closed = socket.socket()  # bound, so that nothing else takes its port, and not listening
        self._ports: dict[str, int] = {}
        self._servers: list[asyncio.Server] = []

    async def open(self) -> None:
        self._closed.bind((_LOOPBACK, 0))
        self._ports["connection-refused"] = self._closed.getsockname()[1]
        for failure, days_left in [("expired-certificate", -1), ("untrusted-certificate", 30)]:
            server = await asyncio.start_server(_hang_up, _LOOPBACK, 0, ssl=_self_signed(days_left))
            self._servers.append(server)
            self._ports[failure] = server.sockets[0].getsockname()[1]

    def redirect(self, failure: str, path: str) -> http.Response:
        return http.Response.make(307, b"", {"Location": f"https://{_LOOPBACK}:{self._ports[failure]}{path}"})


def _hang_up(_: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    client.close()


def _self_signed(days_left: int) -> ssl.SSLContext:
    """Make a certificate. Go checks its dates before its authority, so an expired one need not be trusted."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "chaoskube-faults")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=90))
        .not_valid_after(now + timedelta(days=days_left))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(_LOOPBACK))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, context = serialization.Encoding.PEM, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(certificate.public_bytes(pem))
        file.flush()
        context.load_cert_chain(file.name)
    return context
