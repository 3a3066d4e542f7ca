"""Reads single values of the config file and the baseline, as leniently as people write them.

Each function is given `where`, the file and the key, with which its refusal begins. None quotes the value, since that
may be a secret. pydantic is not used, because to load it would take as long as the rest of a small audit.
"""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from chaoskube_faults._inputs import Refused

type Reader[T] = Callable[[object, str], T]


def exact_text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Refused(f"{where} must be text. If it is one value, put it in quotes.")
    return str(value)


def text(value: object, where: str) -> str:
    if value is None or not (stripped := exact_text(value, where).strip()):
        raise Refused(f"{where} is missing or empty.")
    return stripped


def path(value: object, where: str) -> Path:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip() or "\0" in str(value):
        raise Refused(f"{where} must be a path.")
    return Path(str(value).strip())


def day(value: object, where: str) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise Refused(f"{where} must be a day, written as year-month-day, such as 2027-03-31.") from None


def several[T](read: Reader[T], example: str) -> Reader[tuple[T, ...]]:
    """Return a reader for a list, for which a single text may stand."""

    def read_all(value: object, where: str) -> tuple[T, ...]:
        if not isinstance(entries := [value] if isinstance(value, str) else value, list):
            raise Refused(f"{where} must be a list, such as {example}.")
        return tuple(read(entry, f"{where}.{number}") for number, entry in enumerate(entries))

    return read_all
