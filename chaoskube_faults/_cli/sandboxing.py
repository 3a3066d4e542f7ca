"""Boots the sandbox that a command's options describe, and runs a program in it."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from chaoskube_faults._cli.arguments.options import INSIDE_OWN_SANDBOX
from chaoskube_faults._cli.arguments.reading import READING, read_options_from
from chaoskube_faults._cli.output.terminal import errors, say
from chaoskube_faults._inputs import Refused
from chaoskube_faults._sandbox import SandboxError
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources import read_application


def execute(command: Sequence[str], given: dict[str, Any], wanted: int = 1) -> int:
    options = options_from(given)
    from chaoskube_faults._sandbox.processes import owner, parallel

    extras = min(wanted, parallel.most_sandboxes(options)) - 1 if wanted > 1 else 0
    with parallel.booting_extras(options, extras) if extras else nullcontext():
        return owner.run_command(options, command, tell)


def rerun_inside(sandbox: bool, *, wanted: int = 1, **options: Any) -> int | None:
    """Run this same command inside a new sandbox, since other extensions may read KUBECONFIG only as they load.

    `wanted` is how many such sandboxes the command could use.
    """
    if not sandbox and any(value not in (None, ()) for value in options.values()):
        raise Refused(
            "The options --kubernetes, --containerd, --nodes, --kubelet, --load, --images, --wait and --apply (with "
            "its own options) set up a temporary cluster, so they need --sandbox. Add --sandbox, or remove them to "
            "use your own cluster."
        )
    if not sandbox or os.environ.pop(INSIDE_OWN_SANDBOX, ""):
        return None
    os.environ[INSIDE_OWN_SANDBOX] = "1"
    say("Booting the sandbox, a temporary local Kubernetes cluster", "dim", errors)
    return execute([sys.executable, "-m", "chaoskube_faults", *sys.argv[1:]], options, wanted)


def require_linux() -> None:
    """Refuse any other system. Call it before importing the parts of the sandbox that work only on Linux."""
    if not sys.platform.startswith("linux"):
        raise SandboxError(
            f"The sandbox (a temporary local cluster) runs only on Linux, and this system is {sys.platform}. Use a "
            "Linux VM, or a cluster of your own."
        )


def options_from(given: dict[str, Any]) -> Options:
    require_linux()
    chosen = {key: value for key, value in given.items() if value is not None and key not in READING}
    paths = chosen.pop("manifests")
    if not paths and any(given[key] not in (None, ()) for key in READING):
        raise Refused(
            "-n, --values, --set, --release, --api-versions, --charts, --fetch and --exclude are for --apply, which "
            "was not given. Add --apply with the manifests or chart to install, or remove them."
        )
    if not paths and chosen.keys() & {"images", "wait"}:
        raise Refused(
            "--images and --wait are for the workloads of --apply, which was not given. Add --apply with the "
            "manifests or chart to install, or remove them."
        )
    options = Options(**chosen)
    if paths:
        options = replace(options, application=read_application(paths, read_options_from(given, options.kubernetes)))
    return options if "nodes" in chosen else options.with_enough_nodes()


def tell(text: str) -> None:
    say(text, "yellow" if text.startswith("Warning") else "", errors)
