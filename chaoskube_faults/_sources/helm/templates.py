"""Reads which values a piece of a Go template refers to. It runs nothing, so what it finds is only likely."""

import re
from collections.abc import Iterator
from typing import NamedTuple

type ValuePath = tuple[str, ...]

_COMMENT = re.compile(r"\{\{-?\s*/\*.*?\*/\s*-?\}\}", re.DOTALL)
_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_DEFINE = re.compile(r'\{\{-?\s*define\s+"([^"]+)"')
_INCLUDE = re.compile(r'\b(?:include|template)\s+"([^"]+)"')
_BY_KEYS = re.compile(r'\b(?:index|get|hasKey)\s+([$.][\w.$]*)((?:\s+"[\w-]+")+)')
_DUG = re.compile(r'\bdig((?:\s+"[\w-]+")+)\s+\S+\s+([$.][\w.$]*)')
_CHAIN = re.compile(r"(?<![\w\"/])(\$\w*)?((?:\.[A-Za-z_][\w-]*(?<!-))+)")
_CONDITION = re.compile(r"\s*\{\{-?\s*(if|with|else|range|\$\w+\s*:?=)")
_LONGEST_BLOCK = 12


class Reference(NamedTuple):
    variable: str  # empty for the dot
    keys: ValuePath


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def definitions_in(text: str) -> dict[str, str]:
    """Return each named template, which is taken to last until the next one."""
    parts = _DEFINE.split(text)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def includes_in(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def references_in(text: str) -> Iterator[Reference]:
    """Yield each chain of fields, such as `.Values.image.tag`, `$pod.lifecycle` or `index .Values "a-b"`."""
    for action in _ACTION.findall(text):
        plain = _BY_KEYS.sub(lambda found: _chain(found[1], found[2]), action)
        plain = _DUG.sub(lambda found: _chain(found[2], found[1]), plain)
        plain = re.sub(r"(\s*\|\s*default\s+\(?dict\)?\s*)?\)\.", ".", plain)
        for variable, keys in _CHAIN.findall(plain):
            yield Reference(variable, tuple(keys.split(".")[1:]))


def _chain(start: str, quoted_keys: str) -> str:
    return ".".join([start.rstrip("."), *re.findall(r"[\w-]+", quoted_keys)])


def around(text: str, field: str) -> str:
    """Return the lines that write a field, which is a pattern, with the conditions right above them."""
    found = []
    lines = text.splitlines() if re.search(field, text) else []
    for number, line in enumerate(lines):
        if not (written := re.match(rf"([\s-]*){field}", line)):
            continue
        first = number
        while first and (_CONDITION.match(lines[first - 1]) or lines[first - 1].startswith(("apiVersion:", "---"))):
            first -= 1
        found += lines[first : number + 1]
        for inner in lines[number + 1 : number + _LONGEST_BLOCK] if line.rstrip().endswith(":") else ():
            is_action = inner.lstrip().startswith("{{")
            if re.match(r"\s*\{\{-?\s*end\b", inner) or not (is_action or inner.startswith(" " * (written.end(1) + 1))):
                break
            found.append(inner)
    return "\n".join(found)
