"""Makes unary gRPC calls, without I/O. The stock image has no gRPC client, but mitmproxy brings `h2`."""

import struct
from dataclasses import dataclass
from urllib.parse import unquote

from h2 import config, connection, events, exceptions

_PREFIX = struct.Struct(">BI")  # not compressed, and the size


@dataclass
class GrpcCall:
    done: bool = False
    status: int | None = None  # None if it ended without one
    error: str = ""
    body: bytes = b""

    @property
    def message(self) -> bytes:
        return self.body[_PREFIX.size :]


class Channel:
    def __init__(self, authority: str, scheme: str = "http") -> None:
        self._headers = {":method": "POST", ":scheme": scheme, ":authority": authority}
        self._h2 = connection.H2Connection(config.H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._calls: dict[int, GrpcCall] = {}
        self.is_going_away = False

    def start(self, path: str, message: bytes) -> GrpcCall:
        stream = self._h2.get_next_available_stream_id()
        headers = self._headers | {":path": path, "content-type": "application/grpc", "te": "trailers"}
        self._h2.send_headers(stream, list(headers.items()))
        self._h2.send_data(stream, _PREFIX.pack(0, len(message)) + message, end_stream=True)
        call = self._calls[stream] = GrpcCall()
        return call

    def outgoing(self) -> bytes:
        return self._h2.data_to_send()

    def receive(self, data: bytes) -> None:
        """Take in bytes. Raise `ConnectionError` once the peer has hung up, or if it does not speak HTTP/2."""
        if not data:
            raise ConnectionResetError("the server closed the connection")
        try:
            happened = self._h2.receive_data(data)
        except exceptions.ProtocolError as error:
            raise ConnectionError(f"the server broke the HTTP/2 protocol: {error}") from error
        for event in happened:
            if isinstance(event, events.ConnectionTerminated):
                self.is_going_away = True
            elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
                headers = {str(name): str(value) for name, value in event.headers}
                if headers.get("grpc-status", "").isdecimal():
                    self._calls[event.stream_id].status = int(headers["grpc-status"])
                    self._calls[event.stream_id].error = unquote(headers.get("grpc-message", ""))
            elif isinstance(event, events.DataReceived):
                self._calls[event.stream_id].body += event.data
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded | events.StreamReset) and event.stream_id in self._calls:
                self._calls.pop(event.stream_id).done = True
