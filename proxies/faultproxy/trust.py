"""Switches the TLS settings to each upstream's as its handshake starts, since mitmproxy has one set for all."""

import ssl
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property

import certifi
from mitmproxy import ctx, tls


@dataclass(frozen=True)
class Trust:
    authorities: str = ""  # PEM; empty for mitmproxy's public roots
    client: str = ""  # PEM: a key and its certificate
    verify: bool = True

    def apply(self, handshake: tls.TlsData, server_name: str) -> None:
        """Apply the settings.

        Call it from `tls_start_server`: mitmproxy's own hook runs next, with nothing in between.
        """
        handshake.conn.sni = server_name
        wanted = {
            "ssl_verify_upstream_trusted_ca": _as_file(self.authorities),
            "client_certs": _as_file(self.client),
            "ssl_insecure": not self.verify,
        }
        if changed := {name: value for name, value in wanted.items() if getattr(ctx.options, name) != value}:
            ctx.options.update(**changed)

    @cached_property
    def context(self) -> ssl.SSLContext:
        """Return the same settings for a connection that mitmproxy does not make."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.hostname_checks_common_name = False
        if self.verify:
            context.load_verify_locations(_as_file(self.authorities) or certifi.where())
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if client := _as_file(self.client):
            context.load_cert_chain(client, password="")  # OpenSSL would otherwise ask for one
        return context


@cache
def _as_file(pem: str) -> str | None:
    if not pem:
        return None
    with tempfile.NamedTemporaryFile("w", suffix=".pem", delete=False) as file:
        file.write(pem)
    return file.name
