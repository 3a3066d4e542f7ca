"""Keeps secrets out of journals, reports and logs."""

import logging
import re
from collections.abc import Iterator
from typing import Any

from chaoskube_faults._inputs.toolkit import Values

HIDDEN = "[redacted]"
_SECRET_KEY = re.compile(r"authorization|passw|token$|api.?key|cookie|credential", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")
# These live among chaostoolkit-kubernetes's secrets, but hiding them would only garble the text around them.
_PUBLIC = re.compile(r"KUBERNETES_(CONTEXT|HOST|VERIFY_SSL|DEBUG|API_KEY_PREFIX|\w+_FILE)")
_STRUCTURE = ("status", "verdict", "type", "phase", "kind", "section")
_SHORTEST = 4


class Redactor(logging.Filter):
    def __init__(self, secrets: Values, *others: object) -> None:
        """Every value in `secrets` is one. In the `others`, values under a key such as `password` are."""
        super().__init__()
        found = {*_values(secrets, secret=True), *(value for other in others for value in _values(other, secret=False))}
        self._values = sorted((value for value in found if len(value) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            if key == "secrets":
                return dict.fromkeys(value, HIDDEN)
            return {name: self(inner, str(name)) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self(inner, key) for inner in value]
        if not isinstance(value, str) or key in _STRUCTURE:
            return value
        if _SECRET_KEY.search(key):
            return HIDDEN
        for secret in self._values:
            value = value.replace(secret, HIDDEN)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", value)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self(record.getMessage()), None
        if record.exc_info:
            record.exc_text, record.exc_info = self(logging.Formatter().formatException(record.exc_info)), None
        return True


def _values(value: object, *, secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") in ("env", "vault"):  # names where a secret is
            yield from _values(value.get("default"), secret=secret)
            return
        for key, inner in value.items():
            if not _PUBLIC.fullmatch(str(key)):
                yield from _values(inner, secret=secret or bool(_SECRET_KEY.search(str(key))))
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, secret=secret)
    elif secret and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)
