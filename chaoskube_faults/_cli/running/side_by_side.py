"""Runs experiments at the same time on sandboxes, and tells of them in their order."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import combinations
from queue import SimpleQueue
from typing import NamedTuple

from chaoskube_faults._cli.arguments.options import sandbox_in_use
from chaoskube_faults._cli.output.terminal import errors, say
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._runs import RESULT_KEY
from chaoskube_faults._runs.checks.blast_radius import BlastRadius, blast_radii_of, is_self_contained
from chaoskube_faults._runs.experiment import Experiment

from .series import SKIPPED, Series, ends_the_series
from .worker import News, Worker


def sandboxes_wanted(experiments: Sequence[Experiment]) -> int:
    """Return how many sandboxes would help. Experiments with namespaces of their own can as a rule share one."""
    if not all(map(is_self_contained, experiments)):
        return 1
    named = [{step.ns for step in experiment.steps() if step.ns} for experiment in experiments]
    return len(named) if any(one & other for one, other in combinations(named, 2)) or not all(named) else 1


def run_if_possible(series: Series, experiments: Sequence[Experiment]) -> bool:
    """Run the experiments side by side. Return False instead unless this is a sandbox and two can run at once."""
    if not (own := sandbox_in_use()) or len(experiments) < 2 or not all(map(is_self_contained, experiments)):
        return False
    from chaoskube_faults._sandbox import boot
    from chaoskube_faults._sandbox.processes import parallel

    radii, folders = blast_radii_of(experiments), [own, *parallel.await_extras()]
    most = parallel.most_at_once()
    if most == 1 or (len(folders) == 1 and all(one.meets(other) for one, other in combinations(radii, 2))):
        return False
    where = f"{len(folders)} sandboxes" if len(folders) > 1 else "the sandbox"
    say(f"Up to {most} experiments run at once, on {where}. --one-at-a-time turns that off.", "dim", errors)
    _Schedule(series, experiments, radii, list(map(boot.environment_for, folders)), most).run()
    return True


class _Running(NamedTuple):
    worker: Worker
    sandbox: int


class _Schedule:
    """Starts each experiment when a sandbox is free for it. Experiments are known by their position."""

    def __init__(
        self,
        series: Series,
        experiments: Sequence[Experiment],
        radii: list[BlastRadius],
        sandboxes: list[dict[str, str]],
        most: int,
    ) -> None:
        self._series = series
        self._experiments = experiments
        self._radii = radii
        self._sandboxes = sandboxes
        self._most = most
        self._news: SimpleQueue[News | None] = SimpleQueue()  # None asks to stop
        self._waiting = list(range(len(experiments)))  # in the order of their starts
        if len(sandboxes) > 1:  # a long one that starts late would end alone. The first gives the reader something.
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
            say(f"\nLater experiments are running. {experiment.path.stem} waits for its turn.", "dim", errors)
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
                "    It shared this machine with others. To rule out a lack of CPU, add --one-at-a-time.", "dim", errors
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
        """Start each waiting experiment that has room. None overtakes an earlier one that it would disturb."""
        for position in list(self._waiting):
            meets = self._radii[position].meets
            taken = {running.sandbox for other, running in self._running.items() if meets(self._radii[other])}
            free = [sandbox for sandbox in range(len(self._sandboxes)) if sandbox not in taken]
            earlier = self._waiting[: self._waiting.index(position)]
            overtakes = any(meets(self._radii[other]) for other in earlier)
            if free and not overtakes and len(self._running) < self._most:
                self._waiting.remove(position)
                worker = Worker(position, self._experiments[position], self._sandboxes[free[0]], self._news.put)
                self._running[position] = _Running(worker, free[0])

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
