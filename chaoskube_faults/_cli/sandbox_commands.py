"""The `sandbox` commands, and the options that describe a sandbox."""

from pathlib import Path
from typing import Any

import click

from chaoskube_faults._sandbox.runtimes import DEFAULT_CONTAINERD, SUITE_OF_CONTAINERD

from .options import EXISTING, together

# Not checked here: `run --sandbox` parses its command line again inside the sandbox, where a pipe is gone.
INPUT = click.Path(allow_dash=True, path_type=Path)
IMAGE_SOURCES = click.Choice(["loaded", "pull", "stand-in"])

containerd_option = click.option(
    "--containerd",
    type=click.Choice(list(SUITE_OF_CONTAINERD)),
    help=f"The sandbox's containerd version.  [default: {DEFAULT_CONTAINERD}]",
)
sandbox_options = together(
    click.option("--kubernetes", metavar="VERSION", help="The sandbox's Kubernetes version.  [default: 1.34]"),
    containerd_option,
    click.option("--nodes", type=int, help="How many nodes the sandbox has.  [default: 2, or what --apply needs]"),
    click.option("--kubelet", multiple=True, metavar="[NODE:]SETTING=VALUE", help="Such as node-1:maxPods=20."),
    click.option("--load", "archives", multiple=True, type=EXISTING, help="An image archive for the sandbox."),
    click.option(
        "--apply",
        "manifests",
        multiple=True,
        type=INPUT,
        help="Manifests to apply in the sandbox: a file, folder, kustomization, Helm chart, pipe or -.",
    ),
    click.option("--values", multiple=True, type=INPUT, help="A values file for the Helm charts of --apply."),
    click.option(
        "--images",
        type=IMAGE_SOURCES,
        help="Where the images that were not loaded come from.  [default: loaded]",
    ),
    click.option(
        "--wait",
        type=click.IntRange(0, 86400),
        metavar="SECONDS",
        help="The longest wait for the workloads of --apply.  [default: 120]",
    ),
)
_name = click.option("--name", help="Which standing sandbox.  [default: the one in use]")


@click.group()
def sandbox() -> None:
    """A real throwaway cluster, without Docker."""


@sandbox.command("exec", context_settings={"allow_interspersed_args": False})
@sandbox_options
@click.argument("command", nargs=-1, required=True)
def exec_(command: tuple[str, ...], **options: Any) -> int:
    """Boot a sandbox, run COMMAND with KUBECONFIG and kubectl, and tear it down."""
    from .sandboxing import execute

    return execute(command, options)


@sandbox.command()
@click.option("--name", default="default", show_default=True, help="What to call it.")
@sandbox_options
def up(name: str, **options: Any) -> int:
    """Boot a sandbox that stays. Use it with: eval "$(chaoskube-faults sandbox up)"."""
    from .sandboxing import up

    return up(name, options)


@sandbox.command()
@_name
def down(name: str | None) -> None:
    """End a standing sandbox."""
    from .sandboxing import down

    down(name)


@sandbox.command()
@click.argument("archive", type=EXISTING)
@click.option("--as", "image", metavar="IMAGE", help="The name to pull it by.  [default: the archive's own]")
@_name
def load(**options: Any) -> None:
    """Load a `docker save` or OCI archive into the sandbox's registry."""
    from .sandboxing import load

    load(**options)
