"""Forks the process that owns a sandbox. It keeps the sandbox up for one command, or until `sandbox down`."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._sandbox.application.deploying import deploy
from chaoskube_faults._sandbox.application.notes import Tell
from chaoskube_faults._sandbox.boot import boot, environment_for
from chaoskube_faults._sandbox.images.archives import load_archive
from chaoskube_faults._sandbox.options import Options

from .control_socket import TEAR_DOWN, ask, taking_requests

READY = "ready"  # a file in the folder of an extra sandbox
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Without it each fault makes a namespace, which Kubernetes takes 5 s to delete.
_FOR_PROXIES = {"metadata": {"name": objects.MANAGER, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}


def run_command(options: Options, command: Sequence[str], tell: Tell, failure: Path | None = None) -> int:
    """Run `command` against a new sandbox. The owner is a child, so that it can tidy up after our `kill -9`.

    Why the sandbox did not get to the command is printed, and also written to `failure`.
    """
    owner = start_command(options, command, tell, failure)
    # A terminal sends Ctrl-C to the command as well, and the owner then drops its copy.
    for number in _STOP_SIGNALS:
        signal.signal(number, partial(_signal_owner, owner))
    return _exit_code(os.waitstatus_to_exitcode(os.waitpid(owner, 0)[1]))


def start_command(options: Options, command: Sequence[str], tell: Tell, failure: Path | None = None) -> int:
    """Begin what `run_command` does, and return the owner's pid. The caller passes signals on, and waits for it."""
    parent = os.getpid()
    return os.fork() or _work_and_exit(partial(_run_with_sandbox, parent, options, command, tell), failure)


def exit_code_of(owner: int) -> int | None:
    """Return None while it runs."""
    ended, status = os.waitpid(owner, os.WNOHANG)
    return _exit_code(os.waitstatus_to_exitcode(status)) if ended else None


def _signal_owner(owner: int, number: int, _: object) -> None:
    with suppress(ProcessLookupError):  # it has ended, and extra sandboxes are being taken down
        os.kill(owner, number)


def start_detached(options: Options, folder: Path, tell: Tell) -> int:
    """Start a sandbox that outlives us, and return an exit code once it is up or has failed."""
    if ask(folder, {"do": "nothing"}) is not None:
        raise Refused(f"A sandbox named {folder.name} is already up: end it with `sandbox down`, or use --name.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700, parents=True)
    reader, writer = os.pipe()
    if owner := os.fork():
        os.close(writer)
        return 0 if os.read(reader, 1) else _exit_code(os.waitstatus_to_exitcode(os.waitpid(owner, 0)[1]))

    def work() -> int:
        with _running(options, folder, tell):
            os.setsid()
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.write(writer, b".")
            while True:
                signal.pause()

    return _work_and_exit(work)


def start_extra(options: Options, folder: Path, lock: int) -> int:
    """Boot a sandbox that goes when we do, and return its owner's pid. That closes `lock` once it is up."""
    parent = os.getpid()
    if owner := os.fork():
        return owner

    def work() -> int:
        os.setsid()  # Ctrl-C is for the runs on it, which still need it to clean up
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, TEAR_DOWN)
        if os.getppid() != parent:
            folder.rmdir()
            return 1
        with _running(options, folder, lambda _: None):
            (folder / READY).touch()
            os.close(lock)
            while True:
                signal.pause()

    return _work_and_exit(work)


def end_sandboxes(owners: Sequence[int]) -> None:
    for owner in owners:
        os.kill(owner, TEAR_DOWN)
    for owner in owners:
        os.waitpid(owner, 0)


def _work_and_exit(work: Callable[[], int], failure: Path | None = None) -> NoReturn:
    code = 3  # for a failure of our own: 1 would read as a deviation
    try:
        for number in (*_STOP_SIGNALS, TEAR_DOWN):
            signal.signal(number, _stop)
        code = work()
    except Refused as error:
        print(f"Error: {error}", file=sys.stderr)
        code = 2
        if failure:
            failure.write_text(str(error))
    except SystemExit as stopped:
        code = int(stopped.code or 0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(code)  # never return into the parent's stack


def _stop(number: int, _: object) -> NoReturn:
    for other in (*_STOP_SIGNALS, TEAR_DOWN):
        signal.signal(other, signal.SIG_IGN)  # nothing may cut the teardown short
    raise SystemExit(128 + number)


@contextmanager
def _running(options: Options, folder: Path, tell: Tell) -> Iterator[None]:
    try:
        with boot(options, folder) as sandbox, taking_requests(sandbox):
            sandbox.api.create(kube.NAMESPACES, _FOR_PROXIES)
            for archive in options.archives:
                tell(f"Loaded {', '.join(load_archive(sandbox.registry, archive))}")
            deploy(sandbox, options, tell)
            yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run_with_sandbox(parent: int, options: Options, command: Sequence[str], tell: Tell) -> int:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    libc.prctl(_PR_SET_PDEATHSIG, TEAR_DOWN)
    if os.getppid() != parent:
        return 1
    folder = Path(tempfile.mkdtemp(prefix="chaoskube-sandbox-"))
    try:
        with _running(options, folder, tell):
            try:
                process = subprocess.Popen(command, env=os.environ | environment_for(folder))
            except OSError as error:
                print(f"Error: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
                return 127
            for number in _STOP_SIGNALS:
                signal.signal(number, partial(_pass_on, process, set()))
            while (ended := os.wait())[0] != process.pid:  # orphans of the command end here too
                pass
            return _exit_code(os.waitstatus_to_exitcode(ended[1]))
    finally:
        _end_descendants()


def _pass_on(process: subprocess.Popen[bytes], passed: set[int], number: int, _: object) -> None:
    """Let the command stop in its own way, while its cluster is still there."""
    with suppress(OSError), Path("/dev/tty").open() as terminal:
        if number == signal.SIGINT and os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
            return
    if number not in passed:
        passed.add(number)
        os.kill(process.pid, number)


def _end_descendants() -> None:
    """Kill all processes under this one. As a subreaper it inherits the children of each that it kills."""
    while children := [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if _is_child(stat)]:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _is_child(stat: Path) -> bool:
    with suppress(OSError):
        return int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid()
    return False


def _exit_code(status: int) -> int:
    return status if status >= 0 else 128 - status
