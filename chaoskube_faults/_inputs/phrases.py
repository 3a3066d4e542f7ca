"""Puts counts and lists into words, for messages."""

from collections.abc import Sequence

_NAMED = 3


def counted(count: int, noun: str) -> str:
    """Return a phrase such as `1 pod` or `3 pods`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(words: Sequence[str], most: int) -> str:
    """Join the first `most` words with commas, and say how many more there are."""
    more = len(words) - most
    return ", ".join(words[:most]) + (f" and {more} more" if more > 0 else "")


def some_of(lines: Sequence[str], total: int = 0) -> str:
    """Join the first few lines, and say how many more there are. Give `total` if `lines` holds only the first few."""
    more = max(total, len(lines)) - _NAMED
    return "; ".join(lines[:_NAMED]) + (f"; and {more} more" if more > 0 else "")


def either(words: Sequence[str]) -> str:
    """Return "a, b or c"."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
