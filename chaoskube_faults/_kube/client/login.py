"""Supplies the token or client certificate that proves to an API server who we are."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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
        """Drop a credential that got a 401, and return whether there may be another by now."""
        return False

    def back_off(self) -> None:
        """Stop renewing for a while, since the renewed credential was refused too."""


def sendable(header: str) -> str:
    """Return the header without the newline that a pasted token often ends in, and keep it out of all output."""
    OUTPUT.learn({"header": header.partition(" ")[2] or header})
    if not re.fullmatch(r"[ -~]+", header := header.strip()):
        raise Refused("The cluster's token holds a line break or a character outside ASCII. Copy it again.")
    return header


def pem_of(user: Json) -> bytes | None:
    """Return the client certificate and key of a kubeconfig's user."""
    parts = [
        base64.b64decode(user[f"{key}-data"]) if f"{key}-data" in user else Path(user[key]).read_bytes()
        for key in ("client-certificate", "client-key")
        if user.keys() & {key, f"{key}-data"}
    ]
    return b"\n".join(parts) or None


def token_file_reader(file: Path, fallback: str | None) -> Callable[[], str]:
    """Return a function that reads the token anew. The file is rotated, and may be empty or absent for a moment."""
    token = fallback or file.read_text().strip()

    def header() -> str:
        nonlocal token
        with suppress(OSError):
            token = file.read_text().strip() or token
        return f"Bearer {token}"

    return header
