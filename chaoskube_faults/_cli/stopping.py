"""`status` and `cleanup`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict

from pydantic import BaseModel
from rich.live import Live

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.records import records
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.values import Namespace, Several, validated
from chaoskube_faults._kube import View, units
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._runs import EXIT_CODES
from chaoskube_faults._runs.observers.overview import Overview, ordinary_namespaces

from .output.terminal import console, print_json, print_table, say, show_log
from .screen import InForce, Screen


class _Places(BaseModel):
    namespace: Several[Namespace]


def status(watch: bool, players: bool, namespaces: Sequence[str], as_json: bool) -> int:
    show_log()
    if players and as_json:
        raise Refused("--players is a view for people, so it does not go with --json.")
    ctx = Context({}, {})
    namespaces = validated(_Places, {"namespace": list(namespaces)}, "status").namespace
    for ns in namespaces:
        ctx.namespace(ns)
    if watch and console.is_terminal and not as_json:
        with Live(console=console, screen=True, auto_refresh=False) as live:
            for screen in _screens(ctx.api, namespaces, for_players=players):
                live.update(screen.draw(console.height), refresh=True)
    elif players:
        _print_symptoms(_screens(ctx.api, namespaces, for_players=True), watch=watch)
    else:
        _print_records(ctx.api, watch=watch, as_json=as_json)
    return 0


def cleanup(names: Sequence[str], as_json: bool) -> int:
    show_log()
    api = Context({}, {}).api
    found = records.list_records(api)
    if not names:
        records.stop_runs(api, found)
    cleaned = records.clean_up(api, [records.choose_fault(api, found, name).name for name in names] or None)
    if as_json:
        print_json({"version": 1, "cluster": str(api), **_apart(cleaned)})
    elif not cleaned:
        say(f"Nothing of ours is on {api}.")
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


def _apart(found: Sequence[records.Status]) -> dict[str, list[object]]:
    """Programs count `faults`, so the record of a run alone is not among them."""
    return {
        "faults": [asdict(each) for each in found if each.state != "running"],
        "runs": [asdict(each) for each in found if each.state == "running"],
    }


def _print_records(api: Cluster, *, watch: bool, as_json: bool) -> None:
    shown = None
    for found in _updates(api) if watch else [records.list_records(api)]:
        if (essence := [(f.name, f.state, f.hits, f.step, f.summary) for f in found]) == shown:
            continue
        shown = essence
        if as_json:
            print_json({"version": 1, "cluster": str(api), **_apart(found)})
        elif found:
            print_table(("Name", "State", "Hits", "Time left", "Started by", "What"), map(_row, found))
        else:
            say(f"No fault is in force on {api}.")


def _row(fault: records.Status) -> list[object]:
    left = None if fault.seconds_left is None else units.format_seconds(fault.seconds_left)
    cells = fault.name, fault.state, fault.hits, left, fault.started_by, fault.summary
    return ["-" if cell is None else cell for cell in cells]


def _print_symptoms(screens: Iterator[Screen], *, watch: bool) -> None:
    shown = None
    for screen in screens:
        if (symptoms := screen.symptoms()) != shown:
            shown = symptoms
            console.print(screen.draw(console.height))
        if not watch:
            return


def _updates(api: Cluster) -> Iterator[list[records.Status]]:
    with View(api, records.ANCHORS) as view:
        for (anchors,) in view.states(float("inf"), tick=0.5):
            yield [records.describe(anchor, api.now()) for anchor in anchors if records.is_anchor(anchor)]


def _screens(api: Cluster, chosen: Sequence[str], *, for_players: bool) -> Iterator[Screen]:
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
