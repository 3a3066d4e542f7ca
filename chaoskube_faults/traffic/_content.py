"""Checks the headers and body that a user gives. Its messages quote no value, since any may be a credential."""

import json
import re

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_shared.traffic import Content, Protocol

_LONGEST = 16 << 10
_SET_BY_THE_CLIENT = ("Connection", "Content-Length", "Transfer-Encoding", "Upgrade", "Expect")


def content_of(given: Values, protocol: Protocol) -> Content:
    OUTPUT.learn_request(given)
    headers, body = {name.strip().title(): value for name, value in (given["headers"] or {}).items()}, given["body"]
    if protocol in ("tcp", "grpc") and (body or given["method"] != "GET"):
        raise Refused(
            f"requests_succeed would send {protocol} requests, which have no method or body. Remove `method` and "
            "`body`, or set `protocol` to http or https if the Service speaks HTTP."
        )
    if protocol == "tcp" and (headers or given["other_paths"] or given["connections"] in ("kept", "both")):
        raise Refused(
            "Over tcp, requests_succeed only connects, so it cannot use `headers`, `other_paths` or kept-alive "
            "`connections`. Remove them, or set `protocol` if the Service speaks HTTP or gRPC."
        )
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise Refused(
                "A header name in the `headers` of requests_succeed has a space, a colon or another character that "
                "HTTP forbids. Write `headers` as a mapping of names to values."
            )
        if name in _SET_BY_THE_CLIENT:
            raise Refused(f"requests_succeed sets the header {name} itself. Remove it from `headers`.")
        if not re.fullmatch(r"[\t -~]*", value):
            raise Refused(
                f"The value of the header {name} has a line break or a character outside ASCII, so it cannot be sent. "
                "Correct it in the `headers` of requests_succeed."
            )
    if not isinstance(body, str | None):
        headers, body = {"Content-Type": "application/json"} | headers, json.dumps(body, default=str)
    content = Content(headers, body or "")
    whole = " ".join([*headers, *headers.values(), content.body])
    if len(whole) > _LONGEST:
        raise Refused(
            f"The `headers` and `body` of requests_succeed are too long. They may have {_LONGEST} characters in all."
        )
    if variable := re.search(r"\$\{[\w.-]*\}", whole):
        raise Refused(
            f"The variable {variable[0]} in `headers` or `body` is not set. Add it to the experiment's configuration, "
            "or pass it with --var."
        )
    return content
