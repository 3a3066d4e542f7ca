"""Defines `inject`, which starts one fault without an experiment file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from chaoskube_faults._cli.arguments import completion
from chaoskube_faults._cli.arguments.options import on_a_cluster
from chaoskube_faults._cli.arguments.report_dir import RunCommand
from chaoskube_faults._inputs import Refused

if TYPE_CHECKING:
    from chaoskube_faults._inputs.toolkit import Document
    from chaoskube_faults._runs.result import Result

# The steady state is not a condition here: people also inject faults into what is unwell.
_ONLY_AFTERWARDS = {"runtime": {"hypothesis": {"strategy": "after-method-only"}}}


class _Inject(RunCommand):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from chaoskube_faults._cli.arguments.fault_help import write_faults

        write_faults(formatter)


@click.command(cls=_Inject)
@click.argument("action", shell_complete=completion.actions)
@click.argument("arguments", nargs=-1, metavar="KEY=VALUE...", shell_complete=completion.arguments)
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    help="Watch the workloads in this namespace. If given once, it is also the fault's `ns`.  [default: the fault's "
    "`ns`]",
)
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="NAME",
    help="Send test requests to this Service during the fault, and report those that fail.",
)
@click.option(
    "--report-dir", type=click.Path(file_okay=False, path_type=Path), help="Write the reports into this folder."
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the fault, and the rollouts and pod deletions during it, to this file as an experiment.",
)
@on_a_cluster
def inject(
    action: str,
    arguments: Sequence[str],
    namespaces: Sequence[str],
    services: Sequence[str],
    report_dir: Path | None,
    save: Path | None,
) -> int:
    """Inject one fault by hand, without an experiment file.

    ACTION is one of the faults below, and KEY=VALUE are its arguments. The fault lasts until you press Ctrl-C, or its
    duration runs out. allow=NAME turns off the safety check that a refusal names.

    It exits 0 if the fault was injected and removed cleanly, even if workloads broke.
    """
    from chaoskube_faults._cli.arguments.pairs import parse_pairs
    from chaoskube_faults._cli.output.terminal import console, show_log
    from chaoskube_faults._cli.running.live import InjectPacing
    from chaoskube_faults._cli.running.series import Series
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._inputs.values import ALL_NAMESPACES
    from chaoskube_faults._kube import tolerating
    from chaoskube_faults._runs.experiment import Experiment
    from chaoskube_faults._runs.game_days import inject_experiment
    from chaoskube_faults._runs.observers.overview import ordinary_namespaces

    show_log(console, "    ")
    with (series := Series(report_dir)).reading():
        fault = inject_experiment.find_fault(action)
        fields = fault.model.model_fields
        given = parse_pairs(arguments, fields)
        if "ns" in fields and "ns" not in given and len(namespaces) == 1:  # as with kubectl
            given = {"ns": namespaces[0]} | given
        ns = (values := fault.arguments(given)).get("ns")
        if save:
            _check_room_for(save)
        ctx = Context({}, {})
        watched = list(namespaces or ([ns] if ns not in (None, ALL_NAMESPACES) else []))
        if services and len(watched) != 1:
            raise Refused("--service needs to know the Service's namespace. Give exactly one with -n.")
        for name in watched:
            ctx.namespace(name)
        checks = [inject_experiment.requests_check(watched[0], name, fault, values) for name in services]
        with tolerating(403):  # the run then names every permission that the fault lacks
            checks += inject_experiment.availability_checks(ctx, watched or ordinary_namespaces(ctx.api))
    experiment = Experiment(Path(fault.name), inject_experiment.experiment_of(fault, given, checks) | _ONLY_AFTERWARDS)
    series.check([experiment])
    with (holder := InjectPacing()).attending():
        result = series.run(experiment, holder.new_run())
    series.close()
    if save and result["faults"]:
        _save(save, inject_experiment.replay_of(fault, given, checks, result), result)
    return _exit_code(result)


def _exit_code(result: Result) -> int:
    """Return 0 if the fault was in force, ended when it should and left nothing, whatever became of the workloads."""
    from chaoskube_faults._faults.lifecycle.run import STOP_BUTTON
    from chaoskube_faults._runs import EXIT_CODES
    from chaoskube_shared.lines import ASKED

    if result["verdict"] in ("refused", "unclean") or not result["faults"]:
        return result["exit_code"]
    (fault,) = result["faults"]
    was_asked = result["interrupted"] or fault["ended_because"] in (STOP_BUTTON, ASKED.text)
    return EXIT_CODES["inconclusive"] if fault["ended_early"] and not was_asked else 0


def _check_room_for(path: Path) -> None:
    from chaoskube_faults._cli.output.terminal import make_folder

    if path.exists():
        raise Refused(f"The file {path} exists already, and will not be overwritten. Choose another name for --save.")
    make_folder(path.parent)


def _save(path: Path, content: Document, result: Result) -> None:
    import yaml

    from chaoskube_faults._cli.arguments.suggesting import on_the_same_cluster
    from chaoskube_faults._cli.output.terminal import say
    from chaoskube_faults._inputs.saving import create_file

    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    text = yaml.safe_dump(content, sort_keys=False) if is_yaml else json.dumps(content, indent=2) + "\n"
    while not create_file(path, text):  # the name was taken while the fault was in force
        path = path.with_stem(f"{path.stem}-new")
    say(f"Saved the experiment {path}. To repeat it, {on_the_same_cluster('run', path)}")
    changes = [entry for entry in result["debrief"]["logbook"] if entry["kind"] == "change"]
    for entry in changes:
        if "trigger" not in entry:
            say(f"  The saved experiment does not repeat this change: {entry['text']}", "yellow")
    if not any("trigger" in entry for entry in changes):
        say(
            "  No rollout or pod deletion was seen, so the saved experiment has none. If the fault affects only new "
            "pods, add the action roll_out after it.",
            "yellow",
        )
