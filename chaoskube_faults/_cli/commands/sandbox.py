"""Defines `sandbox`, which boots, fills and ends throwaway clusters."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import click

from chaoskube_faults._cli.arguments.options import EXISTING, INSIDE_SANDBOX_EXEC
from chaoskube_faults._cli.arguments.sandbox_options import sandbox_options
from chaoskube_faults._inputs import Refused

_name = click.option(
    "--name", help="The name that the sandbox was given by `sandbox up`.  [default: the one that this shell uses]"
)


@click.group()
def sandbox() -> None:
    """Start and stop temporary local Kubernetes clusters.

    Such a sandbox has a real control plane and real kubelets, and needs no Docker.
    """


@sandbox.command("exec", context_settings={"allow_interspersed_args": False})
@sandbox_options
@click.argument("command", nargs=-1, required=True)
def exec_(command: tuple[str, ...], **options: Any) -> int:
    """Start a sandbox, run COMMAND against it, and remove it.

    COMMAND gets KUBECONFIG for the sandbox, and kubectl on its PATH.
    """
    from chaoskube_faults._cli.sandboxing import execute

    os.environ[INSIDE_SANDBOX_EXEC] = "1"
    return execute(command, options)


@sandbox.command()
@click.option(
    "--name", default="default", show_default=True, help="A name for the sandbox, so that several can run at once."
)
@sandbox_options
def up(name: str, **given: Any) -> int:
    """Start a sandbox that keeps running until `sandbox down`.

    To point your shell at it, run: eval "$(chaoskube-faults sandbox up)"
    """
    from chaoskube_faults._cli.sandboxing import options_from, tell

    options, folder = options_from(given), _folder(name)
    from chaoskube_faults._sandbox import boot
    from chaoskube_faults._sandbox.processes import owner

    if code := owner.start_detached(options, folder, tell):
        return code
    for key, value in boot.environment_for(folder).items():
        shown = f'{shlex.quote(str(folder / "bin"))}:"$PATH"' if key == "PATH" else shlex.quote(value)
        click.echo(f"export {key}={shown}")
    click.echo(
        "The sandbox is up. The printed `export` lines point a shell at it. Remove it with `chaoskube-faults sandbox "
        "down`.",
        err=True,
    )
    return 0


@sandbox.command()
@_name
def down(name: str | None) -> None:
    """Stop and remove a sandbox that `sandbox up` started."""
    folder, in_use = _folder(name or "default"), Path(os.environ.get("CHAOSKUBE_SANDBOX", ""))
    if not name and in_use.parent == folder.parent:
        folder = in_use
    from chaoskube_faults._sandbox.processes import control_socket

    if control_socket.ask(folder, {"do": "down"}) is None:
        shutil.rmtree(folder, ignore_errors=True)  # what a killed one left
        message = f"No sandbox named {folder.name} is up."
        if others := sorted(other.parent.name for other in folder.parent.glob("*/control")):
            message += f" These are, and --name chooses one: {', '.join(others)}."
        click.echo(message)
    else:
        click.echo("The sandbox is down.")


@sandbox.command()
@click.argument("archive", type=EXISTING)
@click.option(
    "--as", "image", metavar="IMAGE", help="The image name that pods will use.  [default: the name in the archive]"
)
@_name
def load(archive: Path, image: str | None, name: str | None) -> None:
    """Load a `docker save` or OCI image archive into a running sandbox."""
    standing, in_use = _folder(name or "default"), not name and os.environ.get("CHAOSKUBE_SANDBOX")
    from chaoskube_faults._sandbox.processes import control_socket

    request = {"do": "load", "archive": str(archive.absolute()), "name": image}
    if not (answer := control_socket.ask(Path(in_use) if in_use else standing, request)):
        raise Refused(
            "No sandbox is up to load the image into. Start one with `chaoskube-faults sandbox up`, or give --load "
            "to `sandbox exec` or `run --sandbox`."
        )
    click.echo("\n".join(f"Loaded {loaded}" for loaded in answer["images"]))


def _folder(name: str) -> Path:
    from chaoskube_faults._cli.sandboxing import require_linux

    require_linux()
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        raise Refused(f"--name {name!r} is not a valid name for a sandbox: use letters, digits, dots and hyphens.")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute() / "chaoskube-faults" / name
