"""The commands for faults in force, and their options. Each imports its work only when it runs."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from .options import json_option, on_a_cluster


class _Inject(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from .fault_help import write_faults

        write_faults(formatter)


def _actions(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from .fault_help import actions

    return actions(typed)


def _arguments(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from .fault_help import arguments

    return arguments(ctx.params.get("action"), list(ctx.params.get("arguments") or ()), typed)


def _adjustable(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE

    return [f"{key}=" for key in ADJUSTABLE if key.startswith(typed)]


def _in_force(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from chaoskube_faults._faults.records.records import list_records
    from chaoskube_faults._inputs import Refused
    from chaoskube_faults._kube import ApiError
    from chaoskube_faults._kube.client.choosing import choosing
    from chaoskube_faults._kube.client.connect import connect

    with suppress(Refused, ApiError), choosing(ctx.params.get("kubeconfig"), ctx.params.get("context")):
        found = [fault for fault in list_records(connect()) if fault.state == "in force"]
        return sorted({word for f in found for word in (f.name, f.action or "") if word.startswith(typed)})
    return []


@click.command(cls=_Inject)
@click.argument("action", shell_complete=_actions)
@click.argument("arguments", nargs=-1, metavar="KEY=VALUE...", shell_complete=_arguments)
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Watch this namespace.  [default: the fault's]")
@click.option("--service", "services", multiple=True, metavar="NAME", help="Send requests to this Service meanwhile.")
@click.option("--report-dir", type=click.Path(file_okay=False, path_type=Path), help="Write the report here.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Save what was done as an experiment.")
@on_a_cluster
def inject(**options: Any) -> int:
    """Start one fault with no file, until Ctrl-C or its duration.

    It exits 0 if the fault was in force and left nothing, whatever became of the workloads. allow=GUARD overrides
    a guard.
    """
    from .injecting import inject

    return inject(**options)


@click.command()
@click.argument("fault", shell_complete=_in_force)
@click.argument("arguments", nargs=-1, required=True, metavar="KEY=VALUE...", shell_complete=_adjustable)
@on_a_cluster
def adjust(**options: Any) -> None:
    """Change a fault in force, from any terminal.

    FAULT is its name, or its action if only one fault has that. KEY is one of its strengths, such as delay or
    bandwidth, or duration for the time that it has left from now.
    """
    from .steering import adjust

    adjust(**options)


@click.command()
@click.argument("words", nargs=-1, metavar="TEXT")
@click.option("--noticed", is_flag=True, help="The team has seen that something is wrong.")
@click.option("--diagnosed", is_flag=True, help="It has named the cause.")
@click.option("--fixed", is_flag=True, help="It has applied its remedy.")
@click.option("--run", metavar="ID", help="Which run, if there are several.")
@on_a_cluster
def note(**options: Any) -> None:
    """Put a remark on the running experiment's timeline."""
    from .steering import note

    note(**options)


@click.command()
@click.option("--watch", is_flag=True, help="Keep showing them, with Services, pods, nodes and warnings.")
@click.option("--players", is_flag=True, help="Show symptoms only, with no word of the faults.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Show this namespace.  [default: the run's]")
@json_option
@on_a_cluster
def status(**options: Any) -> int:
    """List the faults in force."""
    from .stopping import status

    return status(**options)


@click.command()
@click.argument("names", nargs=-1, shell_complete=_in_force)
@json_option
@on_a_cluster
def cleanup(**options: Any) -> int:
    """End every fault and run now, or only the named faults."""
    from .stopping import cleanup

    return cleanup(**options)


LIVE_COMMANDS = (inject, adjust, note, status, cleanup)
