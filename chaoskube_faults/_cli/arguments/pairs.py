"""Parses KEY=VALUE arguments, as people type them and as a shell's completion leaves them."""

from collections.abc import Collection, Sequence

from chaoskube_faults._inputs import Refused


def parse_pairs(words: Sequence[str], known: Collection[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    unfinished = None
    for word in words:
        key, equals, value = word.partition("=")
        key = key.strip().replace("-", "_")
        if unfinished and not (equals and key in known):  # completion puts a space after `delay=`
            pairs[unfinished], unfinished = word, None
            continue
        if not equals or not key:
            raise Refused(
                f"The argument {word!r} is not KEY=VALUE, such as delay=5s. Quote a value that has a space in it."
            )
        if key in pairs:
            raise Refused(
                f"The argument {key} is given twice. Give it once, and for a list, separate the values with commas."
            )
        pairs[key], unfinished = value, None if value else key
    return pairs
