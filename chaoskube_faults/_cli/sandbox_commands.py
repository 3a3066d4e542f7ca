"""The `sandbox` commands, and the options that describe a sandbox."""

from typing import Any

import click

from .options import EXISTING, together

sandbox_options = together(
    click.option("--kubernetes", metavar="VERSION", help="The sandbox's Kubernetes version.  [default: 1.34]"),
    click.option("--nodes", type=int, help="How many nodes the sandbox has.  [default: 2]"),
    click.option("--kubelet", multiple=True, metavar="[NODE:]SETTING=VALUE", help="Such as node-1:maxPods=20."),
    click.option("--load", "archives", multiple=True, type=EXISTING, help="An image archive for the sandbox."),
    click.option("--apply", "manifests", multiple=True, type=EXISTING, help="Manifests to apply in the sandbox."),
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
