"""Makes the few calls that we make of the container runtime."""

import json
import socket
from contextlib import suppress

from chaoskube_shared.protobuf import encode, values_of
from chaoskube_shared.stored import Fields

from ..grpc import Channel

_VERBOSE = b"\x08\x01"


def image_status(runtime_socket: str, image: str) -> bytes:
    """Return a protobuf message with the image's tags and digests as text. It is empty if the node lacks the image."""
    return _ask_about_image(runtime_socket, "ImageStatus", "look up", image)


def pull_image(runtime_socket: str, image: str) -> None:
    """Pull an image with no credentials. For an image that the node has, this fetches only the manifest."""
    _ask_about_image(runtime_socket, "PullImage", "pull", image)


def remove_image(runtime_socket: str, image: str) -> None:
    _ask_about_image(runtime_socket, "RemoveImage", "remove", image)


def runs_pod(runtime_socket: str, uid: str) -> bool:
    label = encode(1, b"io.kubernetes.pod.uid") + encode(2, uid.encode())
    return bool(_call(runtime_socket, "RuntimeService/ListPodSandbox", encode(1, encode(3, label)), "list its pods"))


def answers(runtime_socket: str, seconds: float) -> bool:
    with suppress(TimeoutError):
        return bool(_call(runtime_socket, "RuntimeService/Version", b"", "tell its version", seconds))
    return False


def configuration(runtime_socket: str) -> Fields:
    """Return the runtime's configuration, which can hold credentials."""
    entries = values_of(2, _call(runtime_socket, "RuntimeService/Status", _VERBOSE, "tell its status"))
    return next((json.loads(values_of(2, entry)[0]) for entry in entries if values_of(1, entry) == [b"config"]), {})


def _ask_about_image(runtime_socket: str, method: str, verb: str, image: str) -> bytes:
    request = encode(1, encode(1, image.encode()))
    return _call(runtime_socket, f"ImageService/{method}", request, f"{verb} {image}")


def _call(runtime_socket: str, method: str, request: bytes, what: str, seconds: float = 60) -> bytes:
    channel = Channel("localhost")
    call = channel.start(f"/runtime.v1.{method}", request)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        connection.connect(runtime_socket)
        while not call.done:
            connection.sendall(channel.outgoing())
            channel.receive(connection.recv(1 << 16))
    if call.status != 0:
        raise OSError(f"the node's container runtime could not {what}: {call.error}")
    return call.message
