"""Reads and merges Helm values."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents
from chaoskube_faults._sources import files
from chaoskube_faults._sources.manifest import ChartRelease, ChartValues, Json

UNKNOWN = "unknown-value"  # stands for a value that is encrypted or absent, and is valid in a name
ENCRYPTED = "ENC[AES256_GCM,"  # how SOPS begins a value
_PATH_STEP = re.compile(r"\[(\d{1,3})\]|((?:\\.|[^.\[\\])+)")
_PAIR = re.compile(r"(?:=\{(?:\\.|[^}\\])*\}|\\.|[^,\\])+", re.DOTALL)


def read_values(path: Path) -> ChartValues:
    values = ChartValues(files.name_of(path), files.content_of(path))
    mapping_of(values)
    return values


def inline(name: str, mapping: Json) -> ChartValues:
    return ChartValues(name, files.as_json(mapping))


def mapping_of(values: ChartValues) -> Json:
    mapping: Json = {}
    for document in parse_documents(values.content, values.name, repeats=True):
        if not isinstance(document.content, dict):
            raise Refused(f"{values.name} should hold a mapping of the chart's values")
        mapping = merged(mapping, document.content)
    return mapping


def merged(earlier: Json, later: Json) -> Json:
    result = dict(earlier)
    for key, value in later.items():
        both_mappings = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def given_to(release: ChartRelease) -> Json:
    """Return the values that the user gave, without the chart's own."""
    given: Json = reduce(merged, map(mapping_of, release.values), {})
    for pair in pairs_in([*release.set_values, *release.set_strings]):
        path, _, text = pair.partition("=")
        with suppress(Refused):
            set_at(given, path, typed(text))
    return given


def pairs_in(options: Iterable[str]) -> list[str]:
    """Return each KEY=VALUE of these --set options, of which one may hold several."""
    return [pair for option in options for pair in _PAIR.findall(option)]


def overrides(pair: str, values: Json) -> bool:
    """Tell whether a KEY=VALUE of --set wins over one of these values."""
    found: Any = values
    for _, key in _PATH_STEP.findall(pair.partition("=")[0]):
        if not isinstance(found, dict):
            break
        if (key := re.sub(r"\\(.)", r"\1", key)) not in found:
            return False
        found = found[key]
    return True


def typed(text: str) -> object:
    """Read a value as helm's --set does."""
    if text[:1] in ("'", '"') and text.endswith(text[0]):
        return text.strip("'\"")
    if text.startswith("{") and text.endswith("}"):
        return [typed(entry) for entry in text[1:-1].split(",")]
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def without_encrypted(value: Any) -> Any:
    """Put a placeholder for each text that SOPS encrypted. An encrypted number or switch is left to its default."""
    if isinstance(value, dict):
        kept = {key: inner for key, inner in value.items() if key != "sops" and not _is_encrypted_number(inner)}
        return {key: without_encrypted(inner) for key, inner in kept.items()}
    if isinstance(value, list):
        return [without_encrypted(inner) for inner in value]
    return UNKNOWN if isinstance(value, str) and value.startswith(ENCRYPTED) else value


def _is_encrypted_number(value: object) -> bool:
    return isinstance(value, str) and value.startswith(ENCRYPTED) and not value.endswith("type:str]")


def set_at(mapping: Json, path: str, value: object) -> None:
    """Set the value at a path such as `a.b[0].c`, which is written as for helm's --set."""
    steps = [int(index) if index else re.sub(r"\\(.)", r"\1", key) for index, key in _PATH_STEP.findall(path)]
    if not steps or isinstance(steps[0], int):
        raise Refused(f"{path!r} is not the path of a Helm value. Write it like image.tag.")
    holder: Any = mapping
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(step, int):
            holder += [None] * (step + 1 - len(holder))
        else:
            holder.setdefault(step, None)
        if following is None:
            holder[step] = value
        elif not isinstance(holder[step], container := list if isinstance(following, int) else dict):
            holder[step] = container()
        holder = holder[step]
