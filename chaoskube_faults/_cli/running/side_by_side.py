"""Runs experiments at the same time on sandboxes, and tells of them in their order."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import NamedTuple

from chaoskube_faults._cli.arguments.options import sandbox_in_use
from chaoskube_faults._cli.output.terminal import errors, say
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._runs import RESULT_KEY
from chaoskube_faults._runs.checks.independence import is_self_contained
from chaoskube_faults._runs.experiment import Experiment

from .series import SKIPPED, Series, ends_the_series
from .worker import News, Worker


def sandboxes_wanted(experiments: Sequence[Experiment]) -> int:
    """Return one for each experiment, or one for all if any of them may prepare something for the next."""
    return len(experiments) if all(map(is_self_contained, experiments)) else 1


def run_if_possible(series: Series, experiments: Sequence[Experiment]) -> bool:
    """Run the experiments side by side. Return false, with nothing run, unless more sandboxes were booted."""
    if not (own := sandbox_in_use()):
        return False
    from chaoskube_faults._sandbox import boot
    from chaoskube_faults._sandbox.processes import parallel

    folders = [own, *parallel.await_extras()]
    if (count := len(folders)) == 1:
        return False
    say(
        f"Up to {count} experiments run at once, each on its own sandbox cluster. To run them in turn, add "
        "--one-at-a-time.",
        "dim",
        errors,
    )
    _Schedule(series, experiments, list(map(boot.environment_for, folders))).run()
    return True


class _Running(NamedTuple):
    worker: Worker
    sandbox: int


class _Schedule:
    """Starts each experiment when a sandbox is free for it. Experiments are known by their position."""

    def __init__(self, series: Series, experiments: Sequence[Experiment], sandboxes: list[dict[str, str]]) -> None:
        self._series = series
        self._experiments = experiments
        self._sandboxes = sandboxes
        self._news: SimpleQueue[News | None] = SimpleQueue()  # None asks to stop
        self._waiting = list(range(len(experiments)))  # in the order of their starts
        # A long one that starts late would end alone. The first gives the reader something.
        self._waiting[1:] = sorted(self._waiting[1:], key=lambda position: -len(experiments[position].steps()))
        self._running: dict[int, _Running] = {}
        self._untold: list[list[str]] = [[] for _ in experiments]
        self._journals: dict[int, Document] = {}

    def run(self) -> None:
        with self._stopping_on_signals():
            try:
                for position, experiment in enumerate(self._experiments):
                    self._tell_of(position, experiment)
            finally:  # such as when our output is closed: the sandboxes must outlast their runs
                self._stop()
                for running in self._running.values():
                    running.worker.wait()

    def _tell_of(self, position: int, experiment: Experiment) -> None:
        self._start_what_fits()
        if position in self._waiting:  # later ones have taken all the room
            say(
                f"\nAll sandboxes are busy with other experiments, so {experiment.path.stem} waits for its turn.",
                "dim",
                errors,
            )
        while position in self._waiting:
            self._hear(self._news.get())
            self._start_what_fits()
        if position not in self._running and position not in self._journals:
            self._series.keep(experiment, experiment.unfinished(SKIPPED, residue=[]))
            return
        self._series.announce(experiment)
        while True:
            for line in self._untold[position]:
                say(line)
            self._untold[position].clear()
            if position in self._journals:
                break
            self._hear(self._news.get())
            self._start_what_fits()
        if self._series.conclude(experiment, self._journals.pop(position))["verdict"] == "deviated":
            say(
                "    This experiment ran in parallel with others on this machine. To rule out that it failed for "
                "lack of CPU, run it again with --one-at-a-time.",
                "dim",
                errors,
            )

    def _hear(self, news: News | None) -> None:
        if news is None:
            self._stop()
            say("Stopping all experiments, and undoing their faults first.", "yellow", errors)
        elif news.line is not None:
            self._untold[news.position].append(news.line)
        else:
            self._journals[news.position] = journal = self._running.pop(news.position).worker.journal()
            if ends_the_series(journal[RESULT_KEY]):
                self._waiting.clear()

    def _start_what_fits(self) -> None:
        """Start a waiting experiment on each sandbox that is free."""
        taken = {running.sandbox for running in self._running.values()}
        for sandbox, environment in enumerate(self._sandboxes):
            if self._waiting and sandbox not in taken:
                position = self._waiting.pop(0)
                worker = Worker(position, self._experiments[position], environment, self._news.put)
                self._running[position] = _Running(worker, sandbox)

    def _stop(self) -> None:
        self._waiting.clear()
        for running in self._running.values():
            running.worker.stop()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # nohup stays in force
                    stack.callback(signal.signal, number, signal.signal(number, lambda *_: self._news.put(None)))
            yield
