"""Runs one experiment in a process of its own, which has its own cluster and output, and can be interrupted.

It reads the experiment from its input, and stops once that is closed. So it also stops when its parent is killed.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from chaoskube_faults._cli.output.terminal import console, show_log
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube import log
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.verdicts.judging import INTERRUPTED

from .live import Facilitator
from .series import journal_of

_PROGRAM = f"from chaoskube_faults._cli import garbage; garbage.collect_less(); from {__name__} import main; main()"


class News(NamedTuple):
    position: int
    line: str | None  # None once the process has ended


class Worker:
    def __init__(
        self, position: int, experiment: Experiment, environment: dict[str, str], tell: Callable[[News], None]
    ) -> None:
        self._experiment = experiment
        self._stopped = False
        self._answer = tempfile.TemporaryFile()  # noqa: SIM115  `journal` closes it
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(self._answer.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | environment | {"TTY_COMPATIBLE": "0", "PYTHONIOENCODING": "utf-8"},
            pass_fds=[self._answer.fileno()],
            start_new_session=True,  # a terminal's Ctrl-C would come on top of ours
        )
        assert self._process.stdin
        self._input = self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump((experiment, log.isEnabledFor(logging.DEBUG)), self._input)
            self._input.flush()
        threading.Thread(target=self._listen, args=(position, tell), daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        with suppress(BrokenPipeError):
            self._input.close()

    def wait(self) -> int:
        return self._process.wait()

    def journal(self) -> Document:
        code = self.wait()
        because = (
            INTERRUPTED if self._stopped else f"the process that ran this experiment ended with the exit code {code}"
        )
        self.stop()
        with self._answer:
            self._answer.seek(0)
            journal: Document = self._experiment.unfinished(because) if code else pickle.load(self._answer)
        return journal

    def _listen(self, position: int, tell: Callable[[News], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                tell(News(position, line.decode(errors="replace").rstrip("\n")))
        self.wait()
        tell(News(position, None))


def _interrupt_once_the_input_ends() -> None:
    os.read(sys.stdin.fileno(), 1)
    for stream in (sys.stdout, sys.stderr):  # nobody may be reading, and a broken pipe must not cut the undo short
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def main() -> None:
    experiment, verbose = pickle.load(sys.stdin.buffer)
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    show_log(console, "    ")
    experiment.check()  # which learns its secrets
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=_interrupt_once_the_input_ends, daemon=True).start()
        with (facilitator := Facilitator(stepping=False)).attending():
            journal = journal_of(experiment, facilitator.new_run())
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        sys.exit(130)
    with os.fdopen(int(sys.argv[1]), "wb") as answer:
        pickle.dump(journal, answer)
