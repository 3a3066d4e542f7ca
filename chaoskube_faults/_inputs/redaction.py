"""Keeps secrets out of the terminal, logs, journals and reports. All of them pass through `OUTPUT`."""

import base64
import html
import logging
import re
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .toolkit import Values

HIDDEN = "[redacted]"
_SECRET_KEY = re.compile(r"authorization|passw|token$|api.?key|cookie|credential", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")
# These live among chaostoolkit-kubernetes's secrets, but hiding them would only garble the text around them.
_PUBLIC = re.compile(r"KUBERNETES_(CONTEXT|HOST|VERIFY_SSL|DEBUG|API_KEY_PREFIX|\w+_FILE)")
# A journal must stay readable even if a secret happens to be one of the words that give it its structure.
_STRUCTURE = {
    "status": "succeeded failed completed aborted interrupted",
    "verdict": "held deviated refused inconclusive unclean",
    "type": "action probe python process http env vault",
    "section": "before method during after",
    "kind": "pod claim node",
    "phase": "admission scheduling volume queue download pulling pull-failed start running bound healthy unhealthy "
    "termination",
}
_WORDS = {key: frozenset(words.split()) for key, words in _STRUCTURE.items()}
_SENDS_REQUESTS = "requests_succeed"  # any header or body of that probe may hold a token, whatever its name
_PLAIN_HEADER = re.compile(r"accept(-.*)?|content-type|host|user-agent", re.IGNORECASE)
_LIKE_A_TOKEN = re.compile(r"[\w.~+/-]{16,}|(?<=^Bearer )\S+|(?<=^Basic )\S+")
_SHORTEST = 4
_SHORTEST_LINE = 8  # of a secret with several
_REMEMBERED = 4096
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


class _Secret(NamedTuple):
    clue: str  # what all its spellings hold, which is far quicker to look for
    pattern: re.Pattern[str]


class Redactor(logging.Filter):
    def __init__(self, secrets: Values | None = None, *others: object) -> None:
        super().__init__()
        self._values: set[str] = set()
        self._secrets: list[_Secret] = []
        self._lock = threading.Lock()
        self.learn(secrets or {}, *others)

    def learn(self, secrets: Values, *others: object) -> None:
        """Hide from now on every value in `secrets`, and those of `others` under a key such as `password`."""
        found = {*_values(secrets, secret=True), *(value for other in others for value in _values(other, secret=False))}
        parts = {part for value in found for part in _parts(value)}
        with self._lock:
            if not parts <= self._values:
                self._values |= parts
                self._secrets = [_secret(value) for value in sorted(self._values, key=len, reverse=True)]

    def learn_request(self, arguments: Values) -> None:
        """Hide from now on what the headers and body of a traffic probe may hold, once its variables are filled in."""
        self.learn({"request": list(_request_values(arguments))})

    def __call__(self, value: Any, key: str = "") -> Any:
        # A journal repeats its keys and most of its words many thousand times.
        return self._redacted(value, key, lru_cache(_REMEMBERED)(self.text))

    def _redacted(self, value: Any, key: str, hide: Callable[[str], str]) -> Any:
        if isinstance(value, str):
            if value in _WORDS.get(key, ()):
                return value
            return HIDDEN if _names_a_secret(key) else hide(value)
        if isinstance(value, dict):
            if key == "secrets":
                return dict.fromkeys(value, HIDDEN)
            if arguments := _request_arguments(value):
                value = value | {"arguments": arguments | _without_content(arguments)}
            return {
                hide(name) if isinstance(name, str) else name: self._redacted(inner, str(name), hide)
                for name, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._redacted(inner, key, hide) for inner in value]
        is_number = key in ("output", "body") and isinstance(value, int) and not isinstance(value, bool)
        return HIDDEN if is_number and str(value) in self._values else value

    def text(self, text: str) -> str:
        for clue, pattern in self._secrets:
            if clue in text:
                text = pattern.sub(HIDDEN, text)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text) if "@" in text else text

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.text(record.getMessage()), None
        if record.exc_info:
            record.exc_text, record.exc_info = self.text(logging.Formatter().formatException(record.exc_info)), None
        return True

    def guard(self, logger: logging.Logger) -> None:
        """Filter the logger, and its handlers too, since they also get what the loggers under it write."""
        for gate in (logger, *logger.handlers):
            gate.addFilter(self)


@lru_cache(_REMEMBERED)
def _names_a_secret(key: str) -> bool:
    return bool(_SECRET_KEY.search(key))


def _values(value: object, *, secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") in ("env", "vault") and value.keys() & {"key", "path"}:  # names where a secret is
            yield from _values(value.get("default"), secret=secret)
            return
        yield from _request_values(_request_arguments(value))
        for key, inner in value.items():
            if not _PUBLIC.fullmatch(str(key)):
                yield from _values(inner, secret=secret or _names_a_secret(str(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, secret=secret)
    elif secret and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def _request_arguments(provider: Values) -> Values:
    arguments = provider.get("arguments") if provider.get("func") == _SENDS_REQUESTS else None
    return arguments if isinstance(arguments, dict) else {}


def _without_content(arguments: Values) -> Values:
    hidden: Values = {key: HIDDEN for key in ("headers", "body") if arguments.get(key)}
    if isinstance(arguments.get("headers"), dict):
        hidden["headers"] = dict.fromkeys(arguments["headers"], HIDDEN)
    return hidden


def _request_values(arguments: Values) -> Iterator[str]:
    """Yield what may be a token in a request. To hide every short value would garble the names around it."""
    if isinstance(headers := arguments.get("headers"), dict):
        headers = [value for name, value in headers.items() if not _PLAIN_HEADER.fullmatch(str(name))]
    for text in _values([headers, arguments.get("body")], secret=True):
        yield from _LIKE_A_TOKEN.findall(text)
        if len(text) >= _SHORTEST_LINE and text != HIDDEN:
            yield text


def _parts(value: str) -> Iterator[str]:
    """Yield the value, its lines, and the part of its Base64 that is the same whatever stands around it."""
    if len(value := value.strip()) < _SHORTEST:
        return
    yield value
    yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE)
    raw = value.encode(errors="replace")
    yield base64.b64encode(raw).decode()
    for skipped in range(3):
        whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
        for encoded in (base64.b64encode(whole_groups), base64.urlsafe_b64encode(whole_groups)):
            if len(encoded) >= _SHORTEST_LINE:
                yield encoded.decode()


def _secret(value: str) -> _Secret:
    """Build a secret's pattern. Each character may be encoded, since libraries differ in which they leave alone."""
    never_encoded = max(re.split(r"[^A-Za-z0-9]", value), key=len)
    return _Secret(never_encoded, re.compile("".join(map(_spellings, value))))


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    slashes, utf8 = r"\\{1,8}", character.encode(errors="replace")
    utf16 = character.encode("utf-16-be", "replace")
    encoded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),  # in a URL, or in a URL inside one
        "".join(f"{slashes}x{byte:02x}" for byte in utf8),  # as Python shows bytes
        "".join(f"{slashes}u{utf16[at : at + 2].hex()}" for at in range(0, len(utf16), 2)),  # in JSON
        f"{slashes}(?:x{ord(character):02x}|U{ord(character):08x})",
        f"&#x0*{ord(character):x};|&#0*{ord(character)};",
    ]
    plain = [
        re.escape(html.escape(character)),
        r"\\{0,8}" + re.escape(character) if character in "\\'\"/" else re.escape(character),
    ]
    if character in _ESCAPES:
        plain.append(slashes + _ESCAPES[character])
    if character == " ":
        plain.append(r"\+|%2[bB]")
    return f"(?:(?i:{'|'.join(encoded)})|{'|'.join(plain)})"


OUTPUT = Redactor()  # it forgets nothing, since a run's last words come after its end
