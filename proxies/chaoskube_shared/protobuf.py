"""Encodes and decodes protobuf's text, bytes and nested messages. The stock image has no library for it."""

import io

_LENGTH_DELIMITED = 2


def encode(number: int, payload: bytes) -> bytes:
    """Encode one field, whose number is below 16 and whose payload is shorter than 16 KiB."""
    size = len(payload)
    length = [size] if size < 0x80 else [size & 0x7F | 0x80, size >> 7]
    return bytes([number << 3 | _LENGTH_DELIMITED, *length]) + payload


def values_of(number: int, message: bytes) -> list[bytes]:
    """Return each value of one field. The message's other fields may also be integers."""
    stream, values = io.BytesIO(message), []
    while stream.tell() < len(message):
        key, size = _read_integer(stream), _read_integer(stream)
        if key & 7 == _LENGTH_DELIMITED:
            payload = stream.read(size)
            if key >> 3 == number:
                values.append(payload)
    return values


def _read_integer(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7
