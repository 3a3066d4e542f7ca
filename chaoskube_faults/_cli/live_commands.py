"""The commands for faults in force, and their options."""

from typing import Any

import click

from .options import json_option, on_a_cluster


@click.command()
@click.option("--watch", is_flag=True, help="Keep showing them, with pods, nodes and warnings.")
@json_option
@on_a_cluster
def status(**options: Any) -> int:
    """List the faults in force."""
    from .stopping import status

    return status(**options)


@click.command()
@click.argument("names", nargs=-1)
@json_option
@on_a_cluster
def cleanup(**options: Any) -> int:
    """End every fault now, or the named ones."""
    from .stopping import cleanup

    return cleanup(**options)


LIVE_COMMANDS = (status, cleanup)
