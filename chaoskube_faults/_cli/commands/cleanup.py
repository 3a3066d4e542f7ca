"""Defines `cleanup`, which ends faults and runs."""

from collections.abc import Sequence

import click

from chaoskube_faults._cli.arguments import completion
from chaoskube_faults._cli.arguments.options import json_option, on_a_cluster


@click.command()
@click.argument("names", nargs=-1, shell_complete=completion.in_force)
@json_option
@on_a_cluster
def cleanup(names: Sequence[str], as_json: bool) -> int:
    """End faults now, and remove them from the cluster.

    Without NAMES, it ends every fault on the cluster and stops every running experiment, whoever started them.
    `chaoskube-faults status` shows the names.
    """
    from chaoskube_faults._cli.output.status import faults_and_runs
    from chaoskube_faults._cli.output.terminal import print_json, say, show_log
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._faults.records import inventory, stopping
    from chaoskube_faults._runs import EXIT_CODES

    show_log()
    api = Context({}, {}).api
    found = inventory.list_records(api)
    if not names:
        stopping.stop_runs(api, found)
    cleaned = stopping.clean_up(api, [inventory.choose_fault(api, found, name).name for name in names] or None)
    if as_json:
        print_json({"version": 1, "cluster": str(api), **faults_and_runs(cleaned)})
    elif not cleaned:
        say(f"There is nothing to clean up: no fault or experiment of chaoskube-faults is on {api}.")
    for fault in () if as_json else cleaned:
        if fault.residue:
            say(" ".join(fault.residue), "red")
        elif fault.state == "running":
            say(f"Stopped {fault.summary}")
        else:
            say(f"Removed {fault.name}: {fault.summary}")
        for note in fault.notes:
            say(f"  {note}")
    return EXIT_CODES["unclean"] if any(fault.residue for fault in cleaned) else 0
