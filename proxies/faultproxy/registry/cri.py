"""Two calls of the container runtime's image service. The stock image has no gRPC client, so this is a tiny one."""

import socket
import struct

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _GO_AWAY = 0, 1, 3, 4, 7
_END_STREAM = _ACKNOWLEDGE = 1
_END_HEADERS = 4


def has_image(runtime_socket: str, image: str) -> bool:
    return bool(_call(runtime_socket, "ImageStatus", image))


def remove_image(runtime_socket: str, image: str) -> None:
    _call(runtime_socket, "RemoveImage", image)


def _first_field(payload: bytes) -> bytes:
    """A protobuf message whose field 1 holds `payload`, which is shorter than 16 KiB."""
    size = len(payload)
    return b"\x0a" + bytes([size] if size < 0x80 else [size & 0x7F | 0x80, size >> 7]) + payload


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def _call(runtime_socket: str, method: str, image: str) -> bytes:
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/runtime.v1.ImageService/{method}",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    headers = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())
    message = _first_field(_first_field(image.encode()))
    answer = b""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as incoming:
        connection.settimeout(60)
        connection.connect(runtime_socket)
        connection.sendall(_PREFACE + _frame(_SETTINGS, 0, 0) + _frame(_HEADERS, _END_HEADERS, 1, headers))
        connection.sendall(_frame(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(message)) + message))
        while head := incoming.read(9):
            kind, flags, payload = head[3], head[4], incoming.read(int.from_bytes(head[:3]))
            if kind == _SETTINGS and not flags:
                connection.sendall(_frame(_SETTINGS, _ACKNOWLEDGE, 0))
            elif kind == _DATA:
                answer += payload
            elif kind in (_RESET, _GO_AWAY) or (kind == _HEADERS and flags & _END_STREAM):
                break
    if not answer:  # a call that fails has trailers and no message
        raise OSError(f"the container runtime refused {method} for {image}")
    return answer[5:]
