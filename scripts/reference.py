"""Prints docs/reference.md from the code. `make reference` writes it, and a test checks that it is current."""

import inspect
import json
from typing import Annotated, Literal, TypeAliasType, get_args, get_origin

import click

from chaoskube_faults._cli import main
from chaoskube_faults._families import MODULES
from chaoskube_faults._faults.activities.activity import activities_of
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import PREFIX, Settings

_INTRODUCTION = """# Reference

Generated from the code by `make reference`. [Experiments](experiments.md#values) explains how each kind of value is
written. Every activity also takes Chaos Toolkit's `configuration` and `secrets`, and every action takes `allow`, the
[guards](safety.md#guards) to override."""
_KINDS = {
    **dict.fromkeys(("Seconds", "Duration"), "time"),
    **dict.fromkeys(("Whole", "Count"), "integer"),
    "NamespaceOrAll": "namespace or `*`",
    "ImageName": "image",
    "Percentile": "number",
    "str": "text",
    "bool": "boolean",
}


def kind_of(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{word}`" for word in arguments)
    if origin is not Annotated and isinstance(origin, TypeAliasType):
        return f"list: {kind_of(arguments[0])}"
    if origin:
        return kind_of(arguments[0])
    if annotation.__name__ in ("Kind", "Operation"):
        return kind_of(annotation.__value__)
    return _KINDS.get(annotation.__name__, annotation.__name__.lower())


def default_of(field):
    if field.is_required():
        return "**required**"
    if isinstance(field.default, LabelSelector):
        return "all"
    shown = field.default if isinstance(field.default, str | Image) else json.dumps(field.default)
    return "" if field.default in (None, (), []) else f"`{shown}`"


def table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def activities():
    for module in MODULES:
        yield f"## `chaoskube_faults.{module}`"
        for name, activity in activities_of(module).items():
            yield f"### {name}"
            yield inspect.getdoc(activity.function)
            fields = {key: field for key, field in activity.model.model_fields.items() if key != "allow"}
            rows = [(f"`{key}`", kind_of(field.annotation), default_of(field)) for key, field in fields.items()]
            yield table(("Argument", "Value", "Default"), rows)


def settings():
    yield "## Settings"
    yield f"Set `{PREFIX}NAME` in an experiment's `configuration` or with `--var`, or export `CHAOSKUBE_NAME`."
    rows = [(f"`{key}`", default_of(field), field.description) for key, field in Settings.model_fields.items()]
    yield table(("Name", "Default", "Meaning"), rows)


def commands(command, context):
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from commands(inner, click.Context(inner, context, name))
    else:
        yield f"### {context.command_path.partition(' ')[2]}"
        yield f"```text\n{command.get_help(context)}\n```"


if __name__ == "__main__":
    root = click.Context(main, info_name="chaoskube-faults", terminal_width=110, **main.context_settings)
    print(_INTRODUCTION, *activities(), *settings(), "## Commands", *commands(main, root), sep="\n\n")
