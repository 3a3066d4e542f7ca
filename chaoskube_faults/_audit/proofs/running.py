"""Runs replays, each in a sandbox of its own, and as many at once as the machine has room for."""

import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from chaoskube_faults._kube.model import Workload
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sandbox.processes import owner

from .outcomes import Proved, unproved
from .placing import Pool
from .progress import Progress, Task

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
VERDICTS = "verdicts"  # the file, which the replay creates as it begins
_FAILURE = "failure"
_GLANCE_SECONDS = 0.1


@dataclass(eq=False)
class Job:
    """One incident, on the workloads that share a sandbox."""

    incident: str
    batch: list[Workload]  # those to judge
    pools: list[Pool]
    task: Task
    proofs: dict[str, Proved] = field(default_factory=dict)
    had_company: bool = False  # another sandbox ran beside it
    is_complete: bool = False  # its replay came to its own end


type Prepare = Callable[[Job, Path], tuple[Options, list[str]]]  # returns a sandbox and its command, given a folder


class Runner:
    def __init__(self, progress: Progress, tell: Callable[[str], None]) -> None:
        """`tell` gets what the sandboxes say."""
        self._progress = progress
        self._tell = tell
        self._running: dict[int, tuple[Job, Path]] = {}  # by the pid of its sandbox's owner
        self._stop_signal: int | None = None

    @property
    def was_interrupted(self) -> bool:
        return self._stop_signal is not None

    def run(self, jobs: Sequence[Job], prepare: Prepare) -> Iterator[Job]:
        """Yield each job as it ends. After an interrupt, no other starts, and a job has only the verdicts that fell."""
        waiting = list(jobs)
        with tempfile.TemporaryDirectory(prefix="chaoskube-audit-") as temporary, self._supervising():
            while self._running or (waiting and not self.was_interrupted):
                if not self.was_interrupted and (job := next(filter(self._fits, waiting), None)):
                    waiting.remove(job)
                    self._start(job, prepare, Path(tempfile.mkdtemp(dir=temporary)))
                else:
                    yield from self._look()

    def _fits(self, job: Job) -> bool:
        return not self._running or job.task.share + sum(one.task.share for one, _ in self._running.values()) <= 1

    def _start(self, job: Job, prepare: Prepare, folder: Path) -> None:
        self._progress.begin(job.task)
        options, command = prepare(job, folder)
        self._running[owner.start_command(options, command, self._tell, folder / _FAILURE)] = job, folder
        for one, _ in self._running.values():
            one.had_company |= len(self._running) > 1

    def _look(self) -> Iterator[Job]:
        time.sleep(_GLANCE_SECONDS)
        for pid, (job, folder) in list(self._running.items()):
            if self._stop_signal:  # again and again, since one that has only just started may miss it
                os.kill(pid, self._stop_signal)
            if (code := owner.exit_code_of(pid)) is None:
                job.task.verdicts = len(_lines_in(folder)) if (folder / VERDICTS).exists() else None
                continue
            del self._running[pid]
            if code - 128 in STOP_SIGNALS:
                self._stop_signal = self._stop_signal or code - 128
            self._collect(job, folder, code)
            yield job
        self._progress.show()

    def _collect(self, job: Job, folder: Path, code: int) -> None:
        lines = map(json.loads, _lines_in(folder))
        job.proofs = {line["key"]: Proved(*(line[name] for name in Proved._fields)) for line in lines}
        job.is_complete = code == 0 and not self.was_interrupted
        if not self.was_interrupted:
            cause = f"The program that replays the incident stopped with the exit code {code}. See its output above."
            said = folder / _FAILURE
            job.proofs = unproved(job.batch, said.read_text() if said.exists() else cause) | job.proofs
        self._progress.end(job.task, [proved.verdict for proved in job.proofs.values()])

    @contextmanager
    def _supervising(self) -> Iterator[None]:
        """Note a signal to stop, so that each sandbox can end in its own way, and leave none behind after an error."""

        def note(number: int, _: object) -> None:
            self._stop_signal = self._stop_signal or number

        with restoring_signals():
            for number in STOP_SIGNALS:
                signal.signal(number, note)
            try:
                yield
            finally:
                owner.end_sandboxes(list(self._running))
                self._running.clear()
                self._progress.hide()


@contextmanager
def restoring_signals() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _lines_in(folder: Path) -> list[bytes]:
    """Return the verdicts that have been written whole."""
    file = folder / VERDICTS
    return file.read_bytes().split(b"\n")[:-1] if file.exists() else []
