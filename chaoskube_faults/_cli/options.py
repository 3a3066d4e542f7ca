"""What the commands' options share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type _Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING = click.Path(exists=True, path_type=Path)


def together(*decorators: _Decorator) -> _Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class ChoiceOf(click.Choice[str]):
    """Its words come from a table of the families, which is loaded only when they are needed."""

    def __init__(self, table: str) -> None:
        self._table = table
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from chaoskube_faults import _families

        return tuple(getattr(_families, self._table))


def with_verbose(command: click.Command) -> click.Command:
    """It and every command under it take `--verbose`."""

    def turn_on(_ctx: click.Context, _option: click.Parameter, given: bool) -> None:
        if given:
            from .terminal import show_debug_log

            show_debug_log()

    help_text = "Log each API call and proxy event, without secrets."
    command.params.append(
        click.Option(["--verbose"], is_flag=True, expose_value=False, callback=turn_on, help=help_text)
    )
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        with_verbose(inner)
    return command
