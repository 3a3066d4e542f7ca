"""The process that keeps a sandbox alive: for one command, or until `sandbox down`."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json, kube, objects

from .application.deploying import deploy
from .application.notes import Tell
from .archives import load_archive
from .boot import Sandbox, boot, environment_for
from .options import Options
from .sockets import serving

READY = "ready"  # a file in the folder of a spare sandbox
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ORPHANED = signal.SIGUSR1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Without it each fault makes a namespace, which Kubernetes takes 5 s to delete.
_FOR_PROXIES = {"metadata": {"name": objects.MANAGER, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}


def ask(folder: Path, request: Json) -> Json | None:
    """Send a request to the keeper of `folder`. None means that no sandbox runs there."""
    with socket.socket(socket.AF_UNIX) as connection, _control_address(folder) as address:
        if connection.connect_ex(address):
            return None
        connection.sendall(json.dumps(request).encode() + b"\n")
        answer: Json = json.loads(connection.makefile().read() or "{}")
    if "error" in answer:
        raise Refused(answer["error"])
    return answer


def run_command(options: Options, command: Sequence[str], tell: Tell, failure: Path | None = None) -> int:
    """Run `command` against a new sandbox. The keeper is a child, so that it can tidy up after our `kill -9`.

    Why the sandbox did not get to the command is printed, and also written to `failure`.
    """
    parent = os.getpid()
    if keeper := os.fork():
        # A terminal sends Ctrl-C to the command as well, and the keeper then drops its copy.
        for number in _STOP_SIGNALS:
            signal.signal(number, partial(_signal_keeper, keeper))
        return _exit_code(os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1]))
    return _finish(partial(_keep_for_command, parent, options, command, tell), failure)


def _signal_keeper(keeper: int, number: int, _: object) -> None:
    with suppress(ProcessLookupError):  # it has ended, and spare sandboxes are being taken down
        os.kill(keeper, number)


def start_standing(options: Options, folder: Path, tell: Tell) -> int:
    """Start a sandbox that outlives us. Returns an exit code once it is up, or has failed."""
    if ask(folder, {"do": "nothing"}) is not None:
        raise Refused(f"A sandbox named {folder.name} is already up: end it with `sandbox down`, or use --name.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700, parents=True)
    reader, writer = os.pipe()
    if keeper := os.fork():
        os.close(writer)
        return 0 if os.read(reader, 1) else _exit_code(os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1]))

    def keep() -> int:
        with _kept(options, folder, tell):
            os.setsid()
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.write(writer, b".")
            while True:
                signal.pause()

    return _finish(keep)


def start_spare(options: Options, folder: Path, lock: int) -> int:
    """Boot a sandbox that goes when we do. It says nothing, and closes `lock` once it is up. Returns its keeper."""
    parent = os.getpid()
    if keeper := os.fork():
        return keeper

    def keep() -> int:
        os.setsid()  # Ctrl-C is for the runs on it, which still need it to clean up
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _ORPHANED)
        if os.getppid() != parent:
            folder.rmdir()
            return 1
        with _kept(options, folder, lambda _: None):
            (folder / READY).touch()
            os.close(lock)
            while True:
                signal.pause()

    return _finish(keep)


def end_spares(keepers: Sequence[int]) -> None:
    for keeper in keepers:
        os.kill(keeper, _ORPHANED)
    for keeper in keepers:
        os.waitpid(keeper, 0)


def _finish(keep: Callable[[], int], failure: Path | None = None) -> NoReturn:
    code = 3  # for a failure of our own: 1 would read as a deviation
    try:
        for number in (*_STOP_SIGNALS, _ORPHANED):
            signal.signal(number, _stop)
        code = keep()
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
    for other in (*_STOP_SIGNALS, _ORPHANED):
        signal.signal(other, signal.SIG_IGN)  # nothing may cut the teardown short
    raise SystemExit(128 + number)


@contextmanager
def _kept(options: Options, folder: Path, tell: Tell) -> Iterator[None]:
    try:
        with boot(options, folder) as sandbox, taking_requests(sandbox):
            sandbox.api.create(kube.NAMESPACES, _FOR_PROXIES)
            for archive in options.archives:
                tell(f"Loaded {', '.join(load_archive(sandbox.registry, archive))}")
            deploy(sandbox, options, tell)
            yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def taking_requests(sandbox: Sandbox) -> Iterator[None]:
    def handle(connection: socket.socket) -> None:
        request = json.loads(connection.makefile().readline())
        if request["do"] == "down":
            connection.detach()  # left open: it closes with this process, which tells the caller that all is gone
            os.kill(os.getpid(), _ORPHANED)
            return
        answer: Json = {}
        if request["do"] == "load":
            try:
                answer["images"] = load_archive(sandbox.registry, Path(request["archive"]), request["name"])
            except Refused as error:
                answer["error"] = str(error)
        with connection:
            connection.sendall(json.dumps(answer).encode())

    with _control_address(sandbox.folder) as address, serving(socket.socket(socket.AF_UNIX), address, handle):
        yield


@contextmanager
def _control_address(folder: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is named through a descriptor of its folder."""
    if not folder.is_dir():
        yield str(folder)
        return
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/control"
    finally:
        os.close(descriptor)


def _keep_for_command(parent: int, options: Options, command: Sequence[str], tell: Tell) -> int:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    libc.prctl(_PR_SET_PDEATHSIG, _ORPHANED)
    if os.getppid() != parent:
        return 1
    folder = Path(tempfile.mkdtemp(prefix="chaoskube-sandbox-"))
    try:
        with _kept(options, folder, tell):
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
    """As a subreaper we inherit the children of each process that we end."""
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
