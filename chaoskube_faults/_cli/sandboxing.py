"""`sandbox exec`, `up`, `down` and `load`."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sandbox import SandboxError
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources import read_inputs

from .options import INSIDE_OWN_SANDBOX
from .output.terminal import errors, say


def execute(command: Sequence[str], given: dict[str, Any], wanted: int = 1) -> int:
    options = _options(given)
    from chaoskube_faults._sandbox import keeper, spares

    with spares.booting(options, min(wanted, spares.room_for(options)) - 1) if wanted > 1 else nullcontext():
        return keeper.run_command(options, command, _tell)


def rerun_inside(sandbox: bool, *, wanted: int = 1, **options: Any) -> int | None:
    """Runs this same command inside a new sandbox. Other extensions may read KUBECONFIG only as they load.

    `wanted` is how many such sandboxes the command could use.
    """
    if not sandbox and any(value not in (None, ()) for value in options.values()):
        raise Refused(
            "--kubernetes, --containerd, --nodes, --kubelet, --load, --apply, --values, --images and --wait "
            "need --sandbox."
        )
    if not sandbox or os.environ.pop(INSIDE_OWN_SANDBOX, ""):
        return None
    os.environ[INSIDE_OWN_SANDBOX] = "1"
    say("Booting the sandbox", "dim", errors)
    return execute([sys.executable, "-m", "chaoskube_faults", *sys.argv[1:]], options, wanted)


def up(name: str, given: dict[str, Any]) -> int:
    options, folder = _options(given), _folder(name)
    from chaoskube_faults._sandbox import boot, keeper

    if code := keeper.start_standing(options, folder, _tell):
        return code
    for key, value in boot.environment_for(folder).items():
        shown = f'{shlex.quote(str(folder / "bin"))}:"$PATH"' if key == "PATH" else shlex.quote(value)
        click.echo(f"export {key}={shown}")
    click.echo("The sandbox is up. Use it with those exports, and end it with `sandbox down`.", err=True)
    return 0


def down(name: str | None) -> None:
    folder, in_use = _folder(name or "default"), Path(os.environ.get("CHAOSKUBE_SANDBOX", ""))
    if not name and in_use.parent == folder.parent:
        folder = in_use
    from chaoskube_faults._sandbox import keeper

    if keeper.ask(folder, {"do": "down"}) is None:
        shutil.rmtree(folder, ignore_errors=True)  # what a killed one left
        message = f"No sandbox named {folder.name} is up."
        if others := sorted(other.parent.name for other in folder.parent.glob("*/control")):
            message += f" There is: {', '.join(others)}."
        click.echo(message)
    else:
        click.echo("The sandbox is down.")


def load(archive: Path, image: str | None, name: str | None) -> None:
    standing, in_use = _folder(name or "default"), not name and os.environ.get("CHAOSKUBE_SANDBOX")
    from chaoskube_faults._sandbox import keeper

    request = {"do": "load", "archive": str(archive.absolute()), "name": image}
    if not (answer := keeper.ask(Path(in_use) if in_use else standing, request)):
        raise Refused("No sandbox is up. Start one with `sandbox up`, or give --load to `sandbox exec` or `run`.")
    click.echo("\n".join(f"Loaded {loaded}" for loaded in answer["images"]))


def require_linux() -> None:
    """Called before the rest of the sandbox is imported, which works on Linux only."""
    if not sys.platform.startswith("linux"):
        raise SandboxError(f"The sandbox needs Linux namespaces, and this is {sys.platform}. Use a Linux VM.")


def _options(given: dict[str, Any]) -> Options:
    require_linux()
    chosen = {key: value for key, value in given.items() if value is not None}
    paths, values = chosen.pop("manifests"), chosen.pop("values")
    if not paths and chosen.keys() & {"images", "wait"}:
        raise Refused("--images and --wait are for the workloads of --apply, and none was given.")
    options = Options(**chosen)
    options = replace(options, application=read_inputs(paths, values, options.kubernetes))
    return options if "nodes" in chosen else options.with_enough_nodes()


def _tell(text: str) -> None:
    say(text, "yellow" if text.startswith("Warning") else "", errors)


def _folder(name: str) -> Path:
    require_linux()
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        raise Refused(f"--name {name!r}: use letters, digits, dots and hyphens")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").absolute() / "chaoskube-faults" / name
