"""Defines `run`, which runs experiments."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from chaoskube_faults._cli.arguments.options import (
    MISSPELT,
    on_a_cluster,
    strategy_options,
    var_file_option,
    var_option,
)
from chaoskube_faults._cli.arguments.report_dir import RunCommand
from chaoskube_faults._cli.arguments.sandbox_options import run_options

if TYPE_CHECKING:
    from chaoskube_faults._runs.experiment import Experiment
    from chaoskube_faults._runs.result import Result


@click.command(cls=RunCommand)
@click.argument("experiments", nargs=-1, required=True)
@var_option
@var_file_option
@strategy_options
@click.option(
    "--step", is_flag=True, help="Wait for a key press before each step of the experiment's method, as for a game day."
)
@click.option(
    "--one-at-a-time",
    is_flag=True,
    help="With --sandbox, run the experiments one after another, and not in parallel on several sandboxes.",
)
@click.option(
    "--as-expected",
    is_flag=True,
    help="Exit 0 if each experiment ends with the verdict that its file names as `expected`, even if that is a "
    "failure.",
)
@run_options
@on_a_cluster
def run(
    experiments: Sequence[str],
    variables: Sequence[str],
    var_files: Sequence[Path],
    hypothesis_strategy: str | None,
    hypothesis_frequency: float | None,
    fail_fast: bool,
    rollback_strategy: str | None,
    step: bool,
    one_at_a_time: bool,
    as_expected: bool,
    report_dir: Path | None,
    **sandbox: Any,
) -> int:
    """Run experiments, and say whether the workloads withstood them.

    Each of EXPERIMENTS is a Chaos Toolkit experiment file, a folder of them, or the name of a built-in one that
    `chaoskube-faults list` shows. They run on the cluster of your kubeconfig, unless you give --sandbox.
    """
    from chaoskube_faults._cli import sandboxing
    from chaoskube_faults._cli.arguments.experiments import read_given
    from chaoskube_faults._cli.output.terminal import console, print_table, say, show_log
    from chaoskube_faults._cli.running import side_by_side
    from chaoskube_faults._cli.running.in_turn import run_in_turn
    from chaoskube_faults._cli.running.series import Series
    from chaoskube_faults._runs import EXIT_CODES
    from chaoskube_faults._runs.reports import worst_of

    show_log(console, "    ")
    with (series := Series(report_dir)).reading():
        chosen = read_given(experiments, variables, var_files)
    strategy = "continuously" if hypothesis_strategy == MISSPELT else hypothesis_strategy
    hypothesis = {"strategy": strategy, "frequency": hypothesis_frequency, "fail_fast": fail_fast or None}
    chosen = [
        experiment.with_runtime("hypothesis", **hypothesis).with_runtime("rollbacks", strategy=rollback_strategy)
        for experiment in chosen
    ]
    series.check(chosen)
    in_turn = step or one_at_a_time
    wanted = side_by_side.sandboxes_wanted(chosen) if sandbox["sandbox"] and not in_turn else 1
    if (code := sandboxing.rerun_inside(wanted=wanted, **sandbox)) is not None:
        return code
    if in_turn or not side_by_side.run_if_possible(series, chosen):
        run_in_turn(series, chosen, step)
    if len(chosen) > 1 or as_expected:
        say()
        rows = [_row(experiment, result) for experiment, result in zip(chosen, series.results, strict=True)]
        headings = ("Experiment", "Verdict", "Faults took effect", "Time", "Expected")[: 5 if as_expected else 4]
        print_table(headings, [row[: len(headings)] for row in rows])
    series.close()
    if as_expected:
        surprises = [result for result in series.results if result["verdict"] != (result["expected"] or "held")]
        return max(EXIT_CODES[worst_of(surprises)], 1) if surprises else 0
    return EXIT_CODES[worst_of(series.results)]


def _row(experiment: Experiment, result: Result) -> tuple[object, ...]:
    from chaoskube_faults._inputs.phrases import counted
    from chaoskube_faults._kube import units

    hits, taken = sum(fault["hits"] for fault in result["faults"]), round(result["ended"] - result["started"])
    return (
        experiment.path.stem,
        result["verdict"],
        counted(hits, "time"),
        units.format_seconds(taken),
        result["expected"] or "held",
    )
