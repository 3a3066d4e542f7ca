"""Prints text and tables. Text from users and clusters is never read as markup or as control codes."""

import io
import json
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.printing import one_line, printable, without_ci_commands
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._kube import log

STYLES = {
    "holds": "green",
    "breaks": "red",
    "held": "green",
    "deviated": "red",
    "refused": "yellow",
    "inconclusive": "yellow",
    "unclean": "white on red",
}

_DEBUG_LINE = logging.Formatter("%(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S")

if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows is not UTF-8, and a title may hold any character
    sys.stdout.reconfigure(errors="backslashreplace")

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(text: object = "", style: str = "", to: Console = console) -> None:
    to.print(Text(without_ci_commands(printable(text)), style), soft_wrap=True)


def complain(error: object) -> None:
    say(f"Error: {error}", "red", errors)


def print_json(content: object) -> None:
    print(json.dumps(OUTPUT(content), indent=2).replace("##", "#\\u0023"))  # a CI runner obeys ##[ anywhere


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        raise Refused(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another folder, or change its permissions."
        ) from error


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        made.add_column(heading, overflow="fold")
    for row in rows:
        made.add_row(*(Text(one_line(cell), STYLES.get(str(cell).rstrip("*?"), "")) for cell in row))
    return made


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Without a terminal, each row stays on one line."""
    out = console if console.is_terminal else Console(width=1000, markup=False, highlight=False, emoji=False)
    with out.capture() as captured:
        out.print(table(headings, rows))
    print("\n".join(without_ci_commands(line.rstrip()) for line in captured.get().splitlines()), flush=True)


class _Lines(logging.Handler):
    def __init__(self, to: Console, indent: str) -> None:
        super().__init__()
        self._to = to
        self._indent = indent

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.DEBUG:
            say(self._indent + record.getMessage(), "yellow" if record.levelno > logging.INFO else "dim", self._to)
        else:
            say(_DEBUG_LINE.format(record), "dim", errors)


def show_log(to: Console = errors, indent: str = "") -> None:
    """Show our log. Chaos Toolkit's is hidden, since it would repeat what the steps and the verdict say."""
    logging.getLogger("chaostoolkit").handlers = [logging.NullHandler()]
    log.handlers = [_Lines(to, indent)]
    log.setLevel(log.level or logging.INFO)


def show_debug_log() -> None:
    log.setLevel(logging.DEBUG)
    show_log()
