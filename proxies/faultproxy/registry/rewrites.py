"""Reverses the `rewrite` tables of k3s and RKE2, whose containerd renames a repository before it asks a host for it.

A fault selects repositories by the names that pods use, so the proxy works back to those.
"""

import re
from contextlib import suppress

from chaoskube_shared.registry_rules import ROUTE_CHECK

_REFERENCE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")  # Go's $1 and ${name}
_GROUP = re.compile(r"\((?:\?P<(\w+)>)?[^()]*\)")


def original_name(asked_for: str, rewrites: dict[str, str]) -> str:
    """Return the name before the rewrite. It stays as it is if no rule can have made it, or the rule drops a part."""
    if rewrites and asked_for.endswith(ROUTE_CHECK.rpartition("/")[2]):
        return ROUTE_CHECK
    for pattern, template in rewrites.items():
        with suppress(re.error, IndexError):  # Go's expressions are not quite Python's
            if (guess := _guess(asked_for, pattern, template)) and _rewritten(guess, pattern, template) == asked_for:
                return guess
    return asked_for


def _rewritten(name: str, pattern: str, template: str) -> str:
    return re.sub(pattern, _REFERENCE.sub(lambda found: rf"\g<{found[1] or found[2]}>", template), name, count=1)


def _guess(asked_for: str, pattern: str, template: str) -> str | None:
    literals = _REFERENCE.split(template)[::3]
    if not (match := re.fullmatch("(.*)".join(map(re.escape, literals)), asked_for)):
        return None
    parts = {
        found[1] or found[2]: part for found, part in zip(_REFERENCE.finditer(template), match.groups(), strict=True)
    }
    numbers = iter(range(1, len(pattern)))

    def fill(group: re.Match[str]) -> str:
        return str(parts.get(str(next(numbers))) or parts.get(group[1], ""))

    return _GROUP.sub(fill, pattern.removeprefix("^").removesuffix("$")).replace("\\", "")
