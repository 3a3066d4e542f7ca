"""Shows the results of a command's experiments, on the terminal and in its reports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from chaoslib.exceptions import InterruptExecution

from chaoskube_faults._cli.output.terminal import STYLES, make_folder, say
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._runs import RESULT_KEY
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.reports import as_json, write_reports
from chaoskube_faults._runs.reports.debriefing import is_a_game_day
from chaoskube_faults._runs.reports.folder import ReportFolder
from chaoskube_faults._runs.reports.wording import explanation
from chaoskube_faults._runs.result import Limit, Result
from chaoskube_faults._runs.verdicts.judging import INTERRUPTED

SKIPPED = "this experiment was skipped, because an earlier one was interrupted or could not remove its faults"
_UNREAD = Experiment(Path(), {"title": "chaoskube-faults"})


def journal_of(experiment: Experiment, run: Run) -> Document:
    try:
        return experiment.run(run)
    except (KeyboardInterrupt, InterruptExecution):  # between Chaos Toolkit's own handlers
        return experiment.unfinished(INTERRUPTED, residue=run.close())


def ends_the_series(result: Result) -> bool:
    return result["interrupted"] or result["verdict"] == "unclean"


class Series:
    """Tells of experiments one after another, and keeps the reports current in case the next one never ends."""

    def __init__(self, report_dir: Path | None) -> None:
        self._folder = ReportFolder(report_dir) if report_dir else None
        self.results: list[Result] = []
        if report_dir:
            make_folder(report_dir)
        self._write([_UNREAD.unfinished("the command ended before it started its first experiment")[RESULT_KEY]])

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
        self.announce(experiment)
        return self.conclude(experiment, journal_of(experiment, run))

    def announce(self, experiment: Experiment) -> None:
        say(f"\n{experiment.content['title']}", "bold")
        self._write(
            [
                *self.results,
                experiment.unfinished("the chaoskube-faults process was killed while it ran this experiment")[
                    RESULT_KEY
                ],
            ]
        )

    def conclude(self, experiment: Experiment, journal: Document) -> Result:
        result = self.keep(experiment, journal)
        say(f"  {result['verdict'].upper()}: {result['cause']}", f"bold {STYLES[result['verdict']]}")
        for line in explanation(result):
            say(f"    {line}")
        return result

    def keep(self, experiment: Experiment, journal: Document) -> Result:
        result: Result = journal[RESULT_KEY]
        self.results.append(result)
        if self._folder:
            name = f"journal-{len(self.results):02}-{experiment.path.stem}.json"
            self._folder.write({name: as_json(journal)}, of_a_game_day=is_a_game_day(result))
        # Until `close`, the reports must not say that all held: the command may be killed before its next experiment.
        is_green = all(found["verdict"] == "held" for found in self.results)
        self._write(
            [
                *self.results,
                *(
                    [_UNREAD.unfinished("the command ended early, before it had run all its experiments")[RESULT_KEY]]
                    if is_green
                    else []
                ),
            ]
        )
        return result

    def close(self, limit: Limit | None = None) -> None:
        self._write(self.results, limit)
        if self._folder:
            say(f"\nReport: {self._folder.path / 'report.html'}")

    def _write(self, results: list[Result], limit: Limit | None = None) -> None:
        if self._folder:
            write_reports(self._folder, results, limit)
