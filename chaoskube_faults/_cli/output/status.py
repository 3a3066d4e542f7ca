"""Shows the faults in force, and what they do to the cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict

from chaoskube_faults._cli.output.screen import InForce, Screen
from chaoskube_faults._cli.output.terminal import console, print_json, print_table, say
from chaoskube_faults._faults.records import inventory
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import View, units
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._runs.observers.overview import Overview, ordinary_namespaces


def faults_and_runs(found: Sequence[inventory.RecordStatus]) -> dict[str, list[object]]:
    """Split the records for `--json`. Programs count `faults`, so a run's own record is not among them."""
    return {
        "faults": [asdict(each) for each in found if each.state != "running"],
        "runs": [asdict(each) for each in found if each.state == "running"],
    }


def print_records(api: Cluster, *, watch: bool, as_json: bool) -> None:
    shown = None
    for found in _updates(api) if watch else [inventory.list_records(api)]:
        if (essence := [(f.name, f.state, f.hits, f.step, f.summary) for f in found]) == shown:
            continue
        shown = essence
        if as_json:
            print_json({"version": 1, "cluster": str(api), **faults_and_runs(found)})
        elif found:
            print_table(("Name", "State", "Took effect", "Time left", "Started by", "What"), map(_row, found))
        else:
            say(f"No fault is in force on {api}.")


def _row(fault: inventory.RecordStatus) -> list[object]:
    left = None if fault.seconds_left is None else units.format_seconds(fault.seconds_left)
    times = None if fault.hits is None else counted(fault.hits, "time")
    cells = fault.name, fault.state, times, left, fault.started_by, fault.summary
    return ["-" if cell is None else cell for cell in cells]


def print_symptoms(screens: Iterator[Screen], *, watch: bool) -> None:
    shown = None
    for screen in screens:
        if (symptoms := screen.symptoms()) != shown:
            shown = symptoms
            console.print(screen.draw(console.height))
        if not watch:
            return


def _updates(api: Cluster) -> Iterator[list[inventory.RecordStatus]]:
    with View(api, inventory.RECORD_ROLES) as view:
        for (record_roles,) in view.states(float("inf"), tick=0.5):
            yield [
                inventory.describe(record_role, api.now())
                for record_role in record_roles
                if inventory.holds_record(record_role)
            ]


def screens(api: Cluster, chosen: Sequence[str], *, for_players: bool) -> Iterator[Screen]:
    with ExitStack() as watching:
        overview = None
        for found in _updates(api):
            # After a run, its namespaces stay in view, so that the team sees them recover.
            namespaces = sorted(chosen or {ns for fault in found for ns in fault.namespaces})
            if not overview or (namespaces and namespaces != overview.namespaces and not for_players):
                watching.close()
                overview = watching.enter_context(Overview(api, namespaces or ordinary_namespaces(api)))
            # Each record of a run tells of it, and the latest heartbeat knows best.
            runs = {f.run: f for f in sorted(found, key=lambda f: f.heard_at) if f.is_live}.values()
            yield Screen(
                overview=overview,
                served=[served for run in runs for served in run.served],
                footer=[f"{api} · Ctrl-C: leave"],
                for_players=for_players,
                act="; ".join(run.act for run in runs if run.act),
                step="; ".join(f"{run.step} (done)" if run.waiting else run.step for run in runs if run.step),
                faults=[InForce(f.summary, f.hits, f.seconds_left or 0) for f in found if f.state == "in force"],
            )
