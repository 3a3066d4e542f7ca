"""Issues the registry's tokens. Anyone may pull, except from `private/`, which needs the sandbox's pull secret."""

import base64
import json
import secrets
import socket
import ssl
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import jwt

from chaoskube_faults._kube.certificates import Credentials

ISSUER = "sandbox"
USER = "sandbox"
_LIFETIME = 3600


class TokenService:
    def __init__(self, signer: Credentials, tls: ssl.SSLContext) -> None:
        self._signer = signer
        self._tls = tls
        self.password = secrets.token_urlsafe()
        self.basic = base64.b64encode(f"{USER}:{self.password}".encode()).decode()

    def token(self, scopes: list[str], *, signed_in: bool) -> str:
        names = [scope.split(":")[1] for scope in " ".join(scopes).split() if scope.startswith("repository:")]
        allowed = [name for name in names if signed_in or not name.startswith("private/")]
        claims = {
            "iss": ISSUER,
            "aud": ISSUER,
            "exp": int(time.time()) + _LIFETIME,
            "access": [{"type": "repository", "name": name, "actions": ["pull"]} for name in allowed],
        }
        chain = ["".join(self._signer.certificate_pem.splitlines()[1:-1])]
        return jwt.encode(claims, self._signer.key, "ES256", headers={"x5c": chain})

    def serve(self, connection: socket.socket) -> None:
        with suppress(OSError), self._tls.wrap_socket(connection, server_side=True) as secured:
            _TokenHandler(secured, ("", 0), self)  # type: ignore[arg-type]


class _TokenHandler(BaseHTTPRequestHandler):
    server: TokenService  # type: ignore[assignment]

    def do_GET(self) -> None:
        scopes = parse_qs(urlsplit(self.path).query).get("scope", [])
        self._answer(scopes, self.headers["Authorization"], f"Basic {self.server.basic}")

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        self._answer(form.get("scope", []), form.get("password", [""])[0], self.server.password)

    def _answer(self, scopes: list[str], offered: str | None, expected: str) -> None:
        # A pod may offer its login for the real registry that this one answers for.
        if offered and offered != expected and any("repository:private/" in scope for scope in scopes):
            self.send_error(401)
            return
        token = self.server.token(scopes, signed_in=offered == expected)
        body = json.dumps({"token": token, "access_token": token, "expires_in": _LIFETIME}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
