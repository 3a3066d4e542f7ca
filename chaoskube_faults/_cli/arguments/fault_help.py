"""Lists the faults and their arguments, for the help of `inject` and for the shell's completion."""

import inspect
import re
from typing import Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from chaoskube_faults._kube import units
from chaoskube_faults._runs.game_days.inject_experiment import FAULTS


def write_faults(formatter: click.HelpFormatter) -> None:
    with formatter.section("Faults"):
        for name, fault in FAULTS.items():
            fields = {key: info for key, info in fault.model.model_fields.items() if key != "allow"}
            formatter.write_text(
                " ".join([name, *(f"{key}={key.upper()}" for key in fields if fields[key].is_required())])
            )
            with formatter.indentation(), formatter.indentation():
                formatter.write_text(_description(inspect.getdoc(fault.function) or ""))
                optional = [_optional(key, info) for key, info in fields.items() if not info.is_required()]
                formatter.write_text(f"Optional arguments: {', '.join(optional)}")
                for key, info in fields.items():
                    if words := _words_of(info.annotation):
                        formatter.write_text(f"{key} is one of: {', '.join(words)}")
            formatter.write_paragraph()


def actions(typed: str) -> list[str]:
    return [name for name in FAULTS if name.startswith(typed)]


def arguments(action: str | None, earlier: list[str], typed: str) -> list[str]:
    """Complete a fault's argument. bash passes `key`, `=` and the value as three words, and other shells as one."""
    if action not in FAULTS:
        return []
    fields = FAULTS[action].model.model_fields
    key, equals, value = typed.partition("=")
    if equals:
        return [f"{key}={word}" for word in _values_of(fields.get(key)) if word.startswith(value)]
    if (line := " ".join(earlier).replace(" =", "=")).endswith("="):
        return [word for word in _values_of(fields.get(line[:-1].rpartition(" ")[2])) if word.startswith(typed)]
    return [f"{key}=" for key in fields if key.startswith(typed) and f" {key}=" not in f" {line}"]


def _description(docstring: str) -> str:
    """Return it as one paragraph, without the sentence on `hits`, which only a journal's reader needs."""
    return re.sub(r"The result's `hits` .*?\.( |$)", "", " ".join(docstring.split())).strip()


def _optional(key: str, info: FieldInfo) -> str:
    if key in ("duration", "patience"):
        return f"{key}={units.format_seconds(info.default)}"
    default = ",".join(info.default) if isinstance(info.default, tuple) else info.default
    return f"{key}={default}" if isinstance(default, str | int | float) and default != "" else key


def _values_of(info: FieldInfo | None) -> list[str]:
    return _words_of(info.annotation) if info else []


def _words_of(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    inner = get_args(annotation) or ([annotation.__value__] if hasattr(annotation, "__value__") else [])
    return [word for part in inner for word in _words_of(part)]
