"""Carries `sandbox load` and `sandbox down` to the process that owns a sandbox, over a Unix socket in its folder."""

import json
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json
from chaoskube_faults._sandbox.boot import Sandbox
from chaoskube_faults._sandbox.images.archives import load_archive
from chaoskube_faults._sandbox.isolation.sockets import serving

TEAR_DOWN = signal.SIGUSR1  # ends a sandbox at once, and is not passed on to its command


def ask(folder: Path, request: Json) -> Json | None:
    """Send a request to the owner of `folder`. None means that no sandbox runs there."""
    with socket.socket(socket.AF_UNIX) as connection, _control_address(folder) as address:
        if connection.connect_ex(address):
            return None
        connection.sendall(json.dumps(request).encode() + b"\n")
        answer: Json = json.loads(connection.makefile().read() or "{}")
    if "error" in answer:
        raise Refused(answer["error"])
    return answer


@contextmanager
def taking_requests(sandbox: Sandbox) -> Iterator[None]:
    def handle(connection: socket.socket) -> None:
        request = json.loads(connection.makefile().readline())
        if request["do"] == "down":
            connection.detach()  # left open: it closes with this process, which tells the caller that all is gone
            os.kill(os.getpid(), TEAR_DOWN)
            return
        answer: Json = {}
        if request["do"] == "load":
            try:
                answer["images"] = load_archive(sandbox.registry, Path(request["archive"]), request["name"])
            except Refused as error:
                answer["error"] = str(error)
        with connection:
            connection.sendall(json.dumps(answer).encode())

    with _control_address(sandbox.folder) as address, serving(socket.socket(socket.AF_UNIX), address, handle):
        yield


@contextmanager
def _control_address(folder: Path) -> Iterator[str]:
    """Name the socket through a descriptor of its folder, since a socket's path may have only 107 bytes."""
    if not folder.is_dir():
        yield str(folder)
        return
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/control"
    finally:
        os.close(descriptor)
