"""`status` and `cleanup`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict

from rich.live import Live

from chaoskube_faults._activities.context import Context
from chaoskube_faults._cluster import View, units
from chaoskube_faults._cluster.connect import Cluster
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._lifecycle import records
from chaoskube_faults._runs import EXIT_CODES
from chaoskube_faults._runs.overview import Overview

from .live import InForce, board
from .terminal import console, print_json, print_table, say, show_log


def status(watch: bool, as_json: bool) -> int:
    show_log()
    api = Context({}, {}).api
    if watch and console.is_terminal and not as_json:
        _show_live(api)
    shown = None
    for found in _updates(api) if watch else [records.list_records(api)]:
        if (essence := [(fault.name, fault.state, fault.hits, fault.step) for fault in found]) == shown:
            continue
        shown = essence
        if as_json:
            print_json({"version": 1, "cluster": str(api), "faults": list(map(asdict, found))})
        elif found:
            print_table(("Name", "State", "Hits", "Time left", "Started by", "What"), map(_row, found))
        else:
            say(f"No fault is in force on {api}.")
    return 0


def cleanup(names: Sequence[str], as_json: bool) -> int:
    show_log()
    api = Context({}, {}).api
    known = [fault.name for fault in records.list_records(api)]
    for name in set(names) - set(known):
        raise Refused(f"No fault on {api} is called {name}{suggestion(name, known)}")
    cleaned = records.clean_up(api, list(names) or None)
    if as_json:
        print_json({"version": 1, "cluster": str(api), "faults": list(map(asdict, cleaned))})
    elif not cleaned:
        say(f"Nothing of ours is on {api}.")
    for fault in () if as_json else cleaned:
        if fault.residue:
            say(" ".join(fault.residue), "red")
        else:
            say(f"Removed {fault.name}: {fault.summary}")
        for note in fault.notes:
            say(f"  {note}")
    return EXIT_CODES["unclean"] if any(fault.residue for fault in cleaned) else 0


def _row(fault: records.Status) -> list[object]:
    left = None if fault.seconds_left is None else units.format_seconds(fault.seconds_left)
    cells = fault.name, fault.state, fault.hits, left, fault.started_by, fault.summary
    return ["-" if cell is None else cell for cell in cells]


def _updates(api: Cluster) -> Iterator[list[records.Status]]:
    with View(api, records.ANCHORS) as view:
        for (anchors,) in view.states(float("inf"), tick=0.5):
            yield [records.describe(anchor, api.now()) for anchor in anchors if records.is_anchor(anchor)]


def _show_live(api: Cluster) -> None:
    with Live(console=console) as live, ExitStack() as watching:
        overview = None
        for found in _updates(api):
            # After a run, its namespaces stay in view, so that the team sees them recover.
            namespaces = sorted({ns for fault in found for ns in fault.namespaces})
            if not overview or (namespaces and namespaces != overview.namespaces):
                watching.close()
                overview = watching.enter_context(Overview(api, namespaces or ["default"]))
            step = "; ".join(dict.fromkeys(fault.step for fault in found if fault.step))
            in_force = [
                InForce(fault.summary, fault.hits, fault.seconds_left or 0)
                for fault in found
                if fault.state == "in force"
            ]
            live.update(board(step, in_force, overview, f"{api}   Ctrl-C: leave"))
