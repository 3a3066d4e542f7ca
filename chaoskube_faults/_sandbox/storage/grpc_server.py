"""Serves unary gRPC calls, which is all that the kubelet needs."""

import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress

from h2 import config, connection, events, exceptions

type Methods = Mapping[str, Callable[[bytes], bytes]]  # each takes and returns a protobuf message

_PREFIX = struct.Struct(">BI")  # not compressed, and the size
_UNIMPLEMENTED, _INTERNAL = 12, 13


def serve(methods: Methods, client: socket.socket) -> None:
    """Answer one client's calls. `methods` is keyed by a path's last part, and a method fails by raising `OSError`."""
    h2 = connection.H2Connection(config.H2Configuration(False, "latin-1", validate_inbound_headers=False))
    h2.initiate_connection()
    calls: dict[int, tuple[str, bytearray]] = {}
    with client, suppress(OSError, exceptions.ProtocolError):
        while data := client.recv(1 << 16):
            for event in h2.receive_data(data):
                if isinstance(event, events.RequestReceived):
                    path = {str(name): str(value) for name, value in event.headers}[":path"]
                    calls[event.stream_id] = path.rpartition("/")[2], bytearray()
                elif isinstance(event, events.DataReceived):
                    calls[event.stream_id][1].extend(event.data)
                    h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, events.StreamEnded):
                    name, body = calls.pop(event.stream_id)
                    _answer(h2, event.stream_id, methods.get(name), bytes(body[_PREFIX.size :]))
            client.sendall(h2.data_to_send())


def _answer(h2: connection.H2Connection, stream: int, method: Callable[[bytes], bytes] | None, request: bytes) -> None:
    h2.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
    status, reason = 0 if method else _UNIMPLEMENTED, ""
    try:
        if method:
            answer = method(request)
            h2.send_data(stream, _PREFIX.pack(0, len(answer)) + answer)
    except OSError as error:
        status, reason = _INTERNAL, " ".join(str(error).split())
    h2.send_headers(stream, [("grpc-status", str(status)), ("grpc-message", reason)], end_stream=True)
