"""Fills in `${variables}` as Flux's postBuild does: in an object's YAML, so that a value can become a number."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files
from chaoskube_faults._sources.helm.values import UNKNOWN

_TOKEN = re.compile(r"\$\$|\$\{(#?)(\w+)((?:[^{}]|\{[^{}]*\})*)\}")
_DISABLED = re.compile(r"""^    kustomize\.toolkit\.fluxcd\.io/substitute: ["']?disabled""", re.MULTILINE)
_LONGEST_TRIMMED = 4096


@dataclass
class Variables:
    values: dict[str, str] = field(default_factory=dict)
    encrypted: dict[str, str] = field(default_factory=dict)  # with the object that holds each
    absent: list[str] = field(default_factory=list)  # the objects that may hold any other

    def fill(self, document: bytes) -> tuple[bytes, list[str]]:
        """Return the YAML with its variables filled in, and a sentence for each whose value is not known."""
        text, size = document.decode(errors="replace"), len(document)
        if not (self.values or self.encrypted or self.absent) or _DISABLED.search(text):
            return document, []
        assumes = []

        def replaced(token: re.Match[str]) -> str:
            nonlocal size
            if token[0] == "$$":
                return "$"
            name, operation = token[2], _TOKEN.sub(replaced, token[3])
            value = self.values.get(name, "")
            if name in self.encrypted or (name not in self.values and self.absent):
                has_default = bool(re.match(r":?[=-]", operation))
                value = "" if has_default else UNKNOWN
                assumes.append(self._why_unknown(name, "its default" if has_default else "a placeholder"))
            result = str(len(value)) if token[1] else _changed(value, operation)
            size += len(result)
            files.check_limits("An object with its variables", size, 0)
            return result

        return _TOKEN.sub(replaced, text).encode(), assumes

    def _why_unknown(self, name: str, instead: str) -> str:
        if name in self.encrypted:
            return f"The variable {name} is encrypted in {self.encrypted[name]}, so {instead} is used."
        return (
            f"The variable {name} may be set by {' or '.join(self.absent)}, which is not in the input, so {instead} "
            "is used."
        )


def _changed(value: str, operation: str) -> str:
    """Apply one of the operations of bash that Flux has, such as `:=default`."""
    if default := re.fullmatch(r":?[=?+-](.*)", operation, re.DOTALL):
        return value or default[1]
    if operation in ("", "^", "^^", ",", ",,"):
        length = len(value) if len(operation) == 2 else len(operation)
        return (str.upper if "^" in operation else str.lower)(value[:length]) + value[length:]
    if part := re.fullmatch(r": *(-?\d{1,9})(?::(\d{1,9}))?", operation):
        return value[int(part[1]) :][: int(part[2]) if part[2] else None]
    if (trim := re.fullmatch(r"(##?|%%?)(.*)", operation)) and len(value) <= _LONGEST_TRIMMED:
        lengths = sorted(range(len(value) + 1), reverse=len(trim[1]) == 2)
        if "#" in trim[1]:
            return next((value[n:] for n in lengths if fnmatchcase(value[:n], trim[2])), value)
        return next((value[: len(value) - n] for n in lengths if fnmatchcase(value[len(value) - n :], trim[2])), value)
    if swap := re.fullmatch(r"/([/#%]?)((?:\\.|[^/\\])+)/?(.*)", operation):
        old, new = (text.replace("\\/", "/") for text in (swap[2], swap[3]))
        files.check_limits("A variable", value.count(old) * len(new), 0)
        if swap[1] == "#":
            return new + value.removeprefix(old) if value.startswith(old) else value
        if swap[1] == "%":
            return value.removesuffix(old) + new if value.endswith(old) else value
        return value.replace(old, new, -1 if swap[1] else 1)
    raise Refused(
        "A manifest of the Kustomization has a ${...} that Flux cannot fill in. Write $${...} to keep one as it is."
    )
