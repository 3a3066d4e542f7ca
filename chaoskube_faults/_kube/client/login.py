"""What proves who we are to an API server."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import urllib3

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_shared.kube import Json


@dataclass(frozen=True, repr=False)
class Credential:
    header: str | None = None  # for Authorization
    pem: bytes | None = None  # a client certificate and its key


class Login:
    def __init__(self, header: Callable[[], str | None], pem: bytes | None = None) -> None:
        self._header = header
        self._pem = pem

    def current(self) -> Credential:
        header = self._header()
        return Credential(sendable(header) if header else None, self._pem)

    def renew(self, refused: Credential) -> bool:
        """After a 401. Returns whether there may be another credential by now."""
        return False

    def rest(self) -> None:
        """The renewed one was refused too."""


def sendable(header: str) -> str:
    """A token that was pasted from a file often ends in a newline."""
    OUTPUT.learn({"header": header.partition(" ")[2] or header})
    if not re.fullmatch(r"[ -~]+", header := header.strip()):
        raise Refused("The cluster's token holds a line break or a character outside ASCII. Copy it again.")
    return header


def header_of(user: Json) -> Callable[[], str | None]:
    """For a kubeconfig's user."""
    if "tokenFile" in user:
        return _rereading(Path(user["tokenFile"]), user.get("token"))
    if "token" in user:
        return lambda: f"Bearer {user['token']}"
    if "username" in user:
        pair = f"{user['username']}:{user.get('password', '')}"
        return lambda: urllib3.make_headers(basic_auth=pair)["authorization"]
    return lambda: None


def pem_of(user: Json) -> bytes | None:
    parts = [
        base64.b64decode(user[f"{key}-data"]) if f"{key}-data" in user else Path(user[key]).read_bytes()
        for key in ("client-certificate", "client-key")
        if user.keys() & {key, f"{key}-data"}
    ]
    return b"\n".join(parts) or None


def _rereading(file: Path, fallback: str | None) -> Callable[[], str]:
    """Such a file is rotated, and may be empty or absent for a moment."""
    token = fallback or file.read_text().strip()

    def header() -> str:
        nonlocal token
        with suppress(OSError):
            token = file.read_text().strip() or token
        return f"Bearer {token}"

    return header
