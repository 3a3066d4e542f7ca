"""Compares a chart's version with a range such as `1.x`, `^2.1` or `>=1.0.0 <2.0.0`, as helm writes them."""

import re

_VERSION = r"v?([\dxX*]{1,18}(?:\.[\dxX*]{1,18}){0,2})(-[\w.-]+)?(?:\+[\w.-]+)?"
_CONDITION = re.compile(rf"(!=|>=|<=|=>|=<|~>|[<>=~^])?\s*{_VERSION}")


def is_exact(wanted: str) -> bool:
    return bool(re.fullmatch(r"v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?", wanted))


def order_of(version: str) -> tuple[list[int], bool, str]:
    """Return a key for sorting, by which a pre-release comes before its release."""
    found = re.fullmatch(_VERSION, version)
    numbers, prerelease = (_numbers(found[1]), found[2] or "") if found else ([], "")
    return [*numbers, 0, 0, 0][:3], not prerelease, prerelease


def satisfies(version: str, wanted: str) -> bool:
    if not wanted.strip() or version == wanted:
        return True
    alternatives = re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", wanted).split("||")
    conditions = (_CONDITION.findall(alternative) for alternative in alternatives)
    return any(each and all(_meets(version, *condition) for condition in each) for each in conditions)


def _meets(version: str, operator: str, numbers: str, prerelease: str) -> bool:
    (have, *have_rest), bound = order_of(version), _numbers(numbers)
    ours = (have[: len(bound)], *(have_rest if len(bound) == 3 else ()))
    theirs = (bound, *((not prerelease, prerelease) if len(bound) == 3 else ()))
    if operator in ("~", "~>", "^"):
        fixed = next((index for index, number in enumerate(bound) if number), 2) + 1 if operator == "^" else 2
        return ours >= theirs and have[: len(bound)][:fixed] == bound[:fixed]
    if operator == "!=":
        return ours != theirs
    return (operator not in ("<", ">")) if ours == theirs else (">" if ours > theirs else "<") in operator


def _numbers(text: str) -> list[int]:
    """Return the numbers before the first wildcard."""
    return [int(part) for part in re.split(r"[xX*]", text)[0].split(".") if part]
