"""Reads what users type and save: values with units, selectors, image names and documents."""

from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """The input is bad, or a guard said no. Nothing was touched."""


class Missing(Refused):
    """The input names something that the cluster does not have, or not yet."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the end of a sentence about an unknown `word`: the closest choice, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f": did you mean {close[0]}?"
    return f". Known: {', '.join(known)}" if 0 < len(known) <= 25 else ""
