"""Three calls of the container runtime's image service."""

import socket

from ..grpc import Channel, first_field


def image_status(runtime_socket: str, image: str) -> bytes:
    """A protobuf message that holds the image's tags and digests as text. It is empty if the node lacks the image."""
    return _call(runtime_socket, "ImageStatus", image)


def pull_image(runtime_socket: str, image: str) -> None:
    """With no credentials. For an image that the node has, it fetches only the manifest."""
    _call(runtime_socket, "PullImage", image)


def remove_image(runtime_socket: str, image: str) -> None:
    _call(runtime_socket, "RemoveImage", image)


def _call(runtime_socket: str, method: str, image: str) -> bytes:
    channel = Channel("localhost")
    call = channel.start(f"/runtime.v1.ImageService/{method}", first_field(first_field(image.encode())))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(runtime_socket)
        while not call.done:
            connection.sendall(channel.outgoing())
            channel.receive(connection.recv(1 << 16))
    if call.status != 0:
        raise OSError(f"the container runtime refused {method} for {image}: {call.error}")
    return call.message
