"""Runs commands in this process, in the working directory, and reads what they wrote."""

import json
from pathlib import Path

from click.testing import CliRunner

from chaoskube_faults._cli import main

from .fleets import saved_fleet


def command(*arguments, expect, **options):
    """Return what it printed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == expect, result.output
    return result.output


def audit(items, *arguments, expect=1):
    return command("audit", saved_fleet(Path(), items), *arguments, expect=expect)


def stored(path):
    return json.loads(Path(path).read_text())


def contents(folder):
    """Return the bytes of each file that is not hidden, by its name."""
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}
