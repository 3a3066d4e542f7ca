"""Cuts what other extensions' activities raise and return down to the line that tells. The journal keeps all of it.

Hide secrets first: once a text is cut short, they can no longer be found in it.
"""

import json
import logging
import re
from contextlib import suppress

_LONGEST_OUTPUT = 200
# The Kubernetes client's ApiException. Other extensions wrap it in words of their own.
_API_EXCEPTION = re.compile(r"\((?P<status>\w+)\)\nReason: (?P<reason>.*)")
_API_DETAILS = re.compile(r"\s+HTTP response (?:headers|data): .*(?:\n(?!HTTP response body: ).+)*")
_API_BODY = re.compile(r"\s+HTTP response body: ")
# A refused `exec`, as websocket-client words it: the status, the headers and the body.
_HANDSHAKE_HEADERS = re.compile(r" -\+-\+- \{.*\} -\+-\+-(?P<no_body> None$)?", re.MULTILINE)
_STATUS_OBJECT = re.compile(r'\{\s*"kind":\s*"Status"')


def line_of_error(text: str) -> str:
    lines = [line for line in map(str.strip, _without_response(text).splitlines()) if line] or [""]
    if lines[0].endswith("Traceback (most recent call last):"):
        return lines[-1]
    return " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]


def line_of_output(output: object) -> str:
    if isinstance(output, dict) and output.keys() == {"status", "headers", "body"}:  # from an `http` provider
        output = f"HTTP {output['status']}: {output['body'] or ''}".removesuffix(": ")
    return f"it returned {' '.join(str(output).split())[:_LONGEST_OUTPUT]}"


def shorten_logged_error(record: logging.LogRecord) -> bool:
    """Shorten an error in Chaos Toolkit's log. This filter cuts no line short, so it may come before the redactor."""
    if record.levelno >= logging.ERROR:
        record.msg, record.args = _without_response(record.getMessage()), None
    return True


def _without_response(text: str) -> str:
    text = _API_EXCEPTION.sub(_status_line, _API_BODY.sub(": ", _API_DETAILS.sub("", text)))
    text = _HANDSHAKE_HEADERS.sub(lambda found: "" if found["no_body"] else ":", text)
    if found := _STATUS_OBJECT.search(text):
        with suppress(ValueError, KeyError):
            status, end = json.JSONDecoder().raw_decode(text, found.start())
            return f"{text[: found.start()]}{status['message']}{text[end:]}".rstrip()
    return text.rstrip()


def _status_line(found: re.Match[str]) -> str:
    return found["reason"] if found["status"] in ("0", "None") else f"{found['status']} {found['reason']}"
