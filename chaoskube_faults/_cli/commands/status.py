"""Defines `status`, which shows the faults in force."""

from collections.abc import Sequence

import click

from chaoskube_faults._cli.arguments.options import json_option, on_a_cluster
from chaoskube_faults._inputs import Refused


@click.command()
@click.option(
    "--watch", is_flag=True, help="Keep the view up to date, and also show Services, pods, nodes and warning events."
)
@click.option(
    "--players",
    is_flag=True,
    help="For the team in a game day: show the state of Services, pods and nodes, and hide the faults.",
)
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    help="Show the Services and pods of this namespace.  [default: those of the running experiment]",
)
@json_option
@on_a_cluster
def status(watch: bool, players: bool, namespaces: Sequence[str], as_json: bool) -> int:
    """List the cluster's active faults and running experiments."""
    from rich.live import Live

    from chaoskube_faults._cli.arguments.names import Places
    from chaoskube_faults._cli.output.status import print_records, print_symptoms, screens
    from chaoskube_faults._cli.output.terminal import console, show_log
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._inputs.values import validated

    show_log()
    if players and as_json:
        raise Refused("--players has no JSON output, so it does not go with --json. Remove one of them.")
    ctx = Context({}, {})
    namespaces = validated(Places, {"namespace": list(namespaces)}, "status").namespace
    for ns in namespaces:
        ctx.namespace(ns)
    if watch and console.is_terminal and not as_json:
        with Live(console=console, screen=True, auto_refresh=False) as live:
            for screen in screens(ctx.api, namespaces, for_players=players):
                live.update(screen.draw(console.height), refresh=True)
    elif players:
        print_symptoms(screens(ctx.api, namespaces, for_players=True), watch=watch)
    else:
        print_records(ctx.api, watch=watch, as_json=as_json)
    return 0
