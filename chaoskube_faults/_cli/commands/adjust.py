"""Defines `adjust`, which asks a runner to change a fault in force."""

from collections.abc import Sequence

import click

from chaoskube_faults._cli.arguments import completion
from chaoskube_faults._cli.arguments.options import on_a_cluster
from chaoskube_faults._inputs import Refused


@click.command()
@click.argument("fault", shell_complete=completion.in_force)
@click.argument("arguments", nargs=-1, required=True, metavar="KEY=VALUE...", shell_complete=completion.adjustable)
@on_a_cluster
def adjust(fault: str, arguments: Sequence[str]) -> None:
    """Change an active fault, such as its delay, from any terminal.

    FAULT is a name that `chaoskube-faults status` shows, or the action that started it, such as throttle_registry. KEY
    is an argument of that action, such as delay or bandwidth. duration=TIME sets how long the fault goes on from now.
    """
    from chaoskube_faults._cli.arguments.pairs import parse_pairs
    from chaoskube_faults._cli.arguments.records import require_listening_runner
    from chaoskube_faults._cli.output.terminal import say, show_log
    from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._faults.records import inventory
    from chaoskube_faults._faults.records.writer import who_am_i
    from chaoskube_faults._faults.steering import requests

    show_log()
    changes = parse_pairs(arguments, (*ADJUSTABLE, "allow"))
    api = Context({}, {}).api
    chosen = inventory.choose_fault(api, inventory.list_records(api), fault)
    if chosen.state != "in force":
        raise Refused(
            f'{chosen.name} cannot be adjusted, because it is not an active fault: its state is "{chosen.state}". '
            '`chaoskube-faults status` lists the active ones as "in force".'
        )
    require_listening_runner(chosen)
    now = requests.ask(api, chosen.name, requests.RunRequest(kind=requests.ADJUST, by=who_am_i(api), fields=changes))
    say(f"Adjusted {chosen.name}: {now}")
