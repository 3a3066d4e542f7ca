"""`run` and `find-limit`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from chaoslib import convert_vars
from chaoslib.exceptions import InterruptExecution

from chaoskube_faults._cluster import units
from chaoskube_faults._cluster.connect import lead_chaosk8s
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._inputs.var_files import read_var_files
from chaoskube_faults._lifecycle.run import Run
from chaoskube_faults._reports import worst_of, write_json, write_reports
from chaoskube_faults._reports.wording import explanation
from chaoskube_faults._runs import EXIT_CODES, RESULT_KEY
from chaoskube_faults._runs.bisection import Search
from chaoskube_faults._runs.experiment import Experiment, read_experiments, unused_values
from chaoskube_faults._runs.result import Limit, Result
from chaoskube_faults._runs.verdict import INTERRUPTED

from . import sandboxing
from .live import Facilitator
from .options import INSIDE_OWN_SANDBOX, MISSPELT
from .terminal import STYLES, console, errors, make_folder, print_table, say, show_log

_UNREAD = Experiment(Path(), {"title": "chaoskube-faults"})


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


class Series:
    """Runs experiments one after another, and keeps the reports current in case the next one never ends."""

    def __init__(self, report_dir: Path | None) -> None:
        self._folder = report_dir
        self.results: list[Result] = []
        if report_dir:
            make_folder(report_dir)
        self._write([_UNREAD.unfinished("it did not get to its first experiment")[RESULT_KEY]])  # over older reports

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self._write([_UNREAD.unfinished(refusal=str(error))[RESULT_KEY]])
            raise

    def check(self, experiments: Sequence[Experiment]) -> None:
        for experiment in experiments:
            try:
                experiment.check()
            except Refused as error:
                with suppress(AttributeError, TypeError, KeyError):  # too misshapen even for a journal
                    self.keep(experiment, experiment.unfinished(refusal=str(error)))
                raise

    def run(self, experiment: Experiment, run: Run) -> Result:
        say(f"\n{experiment.content['title']}", "bold")
        self._write([*self.results, experiment.unfinished("its runner was killed")[RESULT_KEY]])
        try:
            journal = experiment.run(run)
        except (KeyboardInterrupt, InterruptExecution):  # between Chaos Toolkit's own handlers
            journal = experiment.unfinished(INTERRUPTED, residue=run.close())
        result = self.keep(experiment, journal)
        say(f"  {result['verdict'].upper()}: {result['cause']}", f"bold {STYLES[result['verdict']]}")
        for line in explanation(result):
            say(f"    {line}")
        return result

    def keep(self, experiment: Experiment, journal: Document) -> Result:
        result: Result = journal[RESULT_KEY]
        self.results.append(result)
        if self._folder:
            write_json(self._folder / f"journal-{len(self.results):02}-{experiment.path.stem}.json", journal)
        self._write(self.results)
        return result

    def close(self, limit: Limit | None = None) -> None:
        self._write(self.results, limit)
        if self._folder:
            say(f"\nReport: {self._folder / 'report.html'}")

    def _write(self, results: list[Result], limit: Limit | None = None) -> None:
        if self._folder:
            write_reports(self._folder, results, limit)


def run(
    experiments: Sequence[str],
    variables: Sequence[str],
    var_files: Sequence[Path],
    hypothesis_strategy: str | None,
    hypothesis_frequency: float | None,
    fail_fast: bool,
    rollback_strategy: str | None,
    step: bool,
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
    if (code := sandboxing.rerun_inside(**sandbox)) is not None:
        return code
    lead_chaosk8s()
    with (facilitator := Facilitator(stepping=step)).attending():
        for number, experiment in enumerate(chosen, 1):
            result = series.run(experiment, facilitator.new_run())
            if result["interrupted"] or result["verdict"] == "unclean":
                for skipped in chosen[number:]:
                    series.keep(skipped, skipped.unfinished("an earlier one was interrupted or unclean", residue=[]))
                break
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
