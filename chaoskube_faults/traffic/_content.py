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
        raise Refused(f"A {protocol} request has no method or body. If the Service speaks HTTP, give `protocol`.")
    if protocol == "tcp" and (headers or given["other_paths"] or given["connections"] in ("kept", "both")):
        raise Refused(
            "Over tcp the client only connects, so it has no headers, paths or kept connections. If the Service "
            "speaks HTTP or gRPC, give `protocol`."
        )
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise Refused("A name in `headers` has a space, a colon or the like. Give a mapping of names to values.")
        if name in _SET_BY_THE_CLIENT:
            raise Refused(f"The client decides on the header {name} itself. Leave it out of `headers`.")
        if not re.fullmatch(r"[\t -~]*", value):
            raise Refused(f"The value of the header {name} has a line break, or a letter outside ASCII.")
    if not isinstance(body, str | None):
        headers, body = {"Content-Type": "application/json"} | headers, json.dumps(body, default=str)
    content = Content(headers, body or "")
    whole = " ".join([*headers, *headers.values(), content.body])
    if len(whole) > _LONGEST:
        raise Refused(f"`headers` and `body` may have {_LONGEST} characters in all.")
    if variable := re.search(r"\$\{[\w.-]*\}", whole):
        raise Refused(f"{variable[0]} is not set: add it to the experiment's configuration, or pass it with --var.")
    return content
