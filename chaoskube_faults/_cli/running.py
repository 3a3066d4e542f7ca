"""`run` and `find-limit`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from chaoslib import convert_vars

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.var_files import read_var_files
from chaoskube_faults._kube import units
from chaoskube_faults._kube.client.connect import lead_chaosk8s
from chaoskube_faults._runs import EXIT_CODES
from chaoskube_faults._runs.bisection import Search
from chaoskube_faults._runs.experiment import Experiment, read_experiments, unused_values
from chaoskube_faults._runs.reports import worst_of
from chaoskube_faults._runs.result import Result

from . import sandboxing, side_by_side
from .live import Facilitator
from .options import INSIDE_OWN_SANDBOX, MISSPELT
from .output.terminal import console, errors, print_table, say, show_log
from .series import SKIPPED, Series, ends_the_series


def parse_variables(variables: Sequence[str]) -> Values:
    for text in variables:
        try:
            convert_vars([text])
        except ValueError:
            raise Refused(
                f"--var {text.partition('=')[0]}: give KEY=VALUE, or KEY:TYPE=VALUE such as n:int=3"
            ) from None
    return {key.strip(): value for key, value in convert_vars(variables).items()}


def read_given(sources: Sequence[str], variables: Sequence[str], var_files: Sequence[Path]) -> list[Experiment]:
    files = read_var_files(var_files)
    experiments = read_experiments(sources, parse_variables(variables), files)
    if INSIDE_OWN_SANDBOX not in os.environ:  # it was said before the boot
        for warning in unused_values(experiments, files):
            say(warning, "yellow", errors)
    return experiments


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
        _run_in_turn(series, chosen, step)
    if len(chosen) > 1 or as_expected:
        say()
        rows = [_row(experiment, result) for experiment, result in zip(chosen, series.results, strict=True)]
        headings = ("Experiment", "Verdict", "Hits", "Time", "Expected")[: 5 if as_expected else 4]
        print_table(headings, [row[: len(headings)] for row in rows])
    series.close()
    if as_expected:
        surprises = [result for result in series.results if result["verdict"] != (result["expected"] or "held")]
        return max(EXIT_CODES[worst_of(surprises)], 1) if surprises else 0
    return EXIT_CODES[worst_of(series.results)]


def _run_in_turn(series: Series, chosen: Sequence[Experiment], step: bool) -> None:
    lead_chaosk8s()
    with (facilitator := Facilitator(stepping=step)).attending():
        for number, experiment in enumerate(chosen, 1):
            if ends_the_series(series.run(experiment, facilitator.new_run())):
                for skipped in chosen[number:]:
                    series.keep(skipped, skipped.unfinished(SKIPPED, residue=[]))
                break


def find_limit(
    experiment: str,
    variables: Sequence[str],
    var_files: Sequence[Path],
    low: str,
    high: str,
    required: str | None,
    precision: float,
    report_dir: Path | None,
    **sandbox: Any,
) -> int:
    show_log(console, "    ")
    names = [text for text in variables if "=" not in text]
    with (series := Series(report_dir)).reading():
        chosen = read_given([experiment], [text for text in variables if "=" in text], var_files)
        if len(names) != 1 or len(chosen) != 1:
            raise Refused("find-limit takes one experiment, and one --var NAME without a value.")
        if (name := names[0]) not in (known := chosen[0].declared):
            raise Refused(f"--var {name}: the experiment's configuration lacks it{suggestion(name, known)}")
        search = Search(name, low, high, precision / 100, required, accepts=lambda value: _is_valid(trial(value)))

    def trial(value: str) -> Experiment:
        varied = chosen[0].with_variables({name: value})
        return replace(varied, content=varied.content | {"title": f"{name} = {value}"})

    series.check([trial(value) for value in (low, high, required) if value])
    if (code := sandboxing.rerun_inside(**sandbox)) is not None:
        return code
    lead_chaosk8s()
    with (facilitator := Facilitator(stepping=False)).attending():
        limit = search.run(lambda value: series.run(trial(value), facilitator.new_run()))
    say()
    print_table(
        (name, "Verdict"), [(t["value"], t["verdict"]) for t in sorted(limit["trials"], key=lambda t: t["number"])]
    )
    say(f"\n{limit['message']}", "bold")
    series.close(limit)
    return limit["exit_code"]


def _is_valid(experiment: Experiment) -> bool:
    with suppress(Refused):
        experiment.check()
        return True
    return False


def _row(experiment: Experiment, result: Result) -> tuple[object, ...]:
    hits, taken = sum(fault["hits"] for fault in result["faults"]), round(result["ended"] - result["started"])
    return experiment.path.stem, result["verdict"], hits, units.format_seconds(taken), result["expected"] or "held"
