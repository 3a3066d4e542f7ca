"""Makes unary gRPC calls, without I/O. The stock image has no gRPC client, but mitmproxy brings `h2`."""

import struct
from dataclasses import dataclass
from urllib.parse import unquote

from h2 import config, connection, errors, events, exceptions

_PREFIX = struct.Struct(">BI")  # not compressed, and the size
_FRAME_HEADER, _GOAWAY = 9, 7
_LONGEST_FRAME = 1 << 14  # HTTP/2's default, which we do not raise


@dataclass
class GrpcCall:
    done: bool = False
    status: int | None = None  # None if it ended without one
    refused: bool = False  # the server says that it never began the call
    error: str = ""
    body: bytes = b""

    @property
    def message(self) -> bytes:
        return self.body[_PREFIX.size :]


class Channel:
    def __init__(self, authority: str, scheme: str = "http", metadata: dict[str, str] | None = None) -> None:
        self._headers = {":method": "POST", ":scheme": scheme, ":authority": authority}
        self._metadata = {name.lower(): value for name, value in (metadata or {}).items()}
        self._h2 = connection.H2Connection(config.H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._calls: dict[int, GrpcCall] = {}
        self._unread = b""
        self.is_going_away = False

    def start(self, path: str, message: bytes) -> GrpcCall:
        stream = self._h2.get_next_available_stream_id()
        headers = self._headers | {":path": path} | self._metadata
        headers |= {"content-type": "application/grpc", "te": "trailers"}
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
        self._unread += data
        while len(self._unread) >= _FRAME_HEADER:
            if (size := int.from_bytes(self._unread[:3])) > _LONGEST_FRAME:
                raise ConnectionError("the server does not speak HTTP/2")
            if len(self._unread) < (end := _FRAME_HEADER + size):
                return
            frame, self._unread = self._unread[:end], self._unread[end:]
            if frame[3] == _GOAWAY:
                self._go_away(last_stream=int.from_bytes(frame[_FRAME_HEADER : _FRAME_HEADER + 4]))
            else:
                self._receive_frame(frame)

    def _go_away(self, last_stream: int) -> None:
        """Let the calls that the server has begun finish. `h2` would refuse every frame after a GOAWAY."""
        self.is_going_away = True
        for stream, call in self._calls.items():
            if stream > last_stream:
                call.done = call.refused = True

    def _receive_frame(self, frame: bytes) -> None:
        try:
            happened = self._h2.receive_data(frame)
        except exceptions.ProtocolError as error:
            raise ConnectionError(f"the server broke the HTTP/2 protocol: {error}") from error
        for event in happened:
            if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                headers = {str(name): str(value) for name, value in event.headers}
                if headers.get("grpc-status", "").isdecimal():
                    self._calls[event.stream_id].status = int(headers["grpc-status"])
                    self._calls[event.stream_id].error = unquote(headers.get("grpc-message", ""))
            elif isinstance(event, events.DataReceived):
                self._calls[event.stream_id].body += event.data
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded | events.StreamReset) and event.stream_id in self._calls:
                call = self._calls.pop(event.stream_id)
                call.done = True
                if isinstance(event, events.StreamReset):
                    call.refused = event.error_code == errors.ErrorCodes.REFUSED_STREAM
