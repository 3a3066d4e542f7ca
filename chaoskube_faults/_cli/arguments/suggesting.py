"""Words a command for the user to type next, so that it does not go to another cluster than this command did."""

import os
import shlex
from pathlib import Path

import click

from chaoskube_faults._cli.arguments.options import INSIDE_SANDBOX_EXEC, sandbox_in_use


def on_the_same_cluster(command: str, experiment: Path) -> str:
    """Return the words that follow a purpose such as "To repeat it,"."""
    given = click.get_current_context().params
    choice = [word for name in ("kubeconfig", "context") if given.get(name) for word in (f"--{name}", str(given[name]))]
    typed = shlex.join(["chaoskube-faults", command, *choice, str(experiment)])
    if INSIDE_SANDBOX_EXEC in os.environ and sandbox_in_use() and not given.get("kubeconfig"):
        # The options are not repeated here, since --set may hold a password.
        return f"use `sandbox exec` again with the same options: chaoskube-faults sandbox exec OPTIONS -- {typed}"
    return f"run: {typed}"
