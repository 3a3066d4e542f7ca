"""Runs helm and kustomize within limits, and keeps what they print.

A result is found by a hash of the program's version and of all its input, so it cannot be stale. It may hold Secrets,
so only its owner can read the cache.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused

from . import files
from .programs import cache_folder, find_program
from .workspace import Workspace

_CPU_SECONDS = {"helm": 20, "kustomize": 300}  # kustomize is slow on thousands of objects, but has no loops
_WALL_SECONDS = 600
_MEMORY_BYTES = 2 << 30
_KEPT_SECONDS = 7 * 24 * 3600
_SLOTS = threading.Semaphore(os.cpu_count() or 1)


class Failed(Exception):
    """The program failed. Its message may quote a secret, so it must not be shown as it is."""


def run(name: str, arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> bytes:
    command = [find_program(name), *arguments]
    with _SLOTS, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env={**os.environ, **(environment or {})},
            )
        except ValueError:
            raise Failed("a name or a value holds a character that no command can take") from None
        try:
            _limit(process.pid, _CPU_SECONDS[name])
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WALL_SECONDS)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        if not process.returncode:
            files.check_limits(f"What {name} prints", len(printed := output.read(files.MAX_BYTES + 1)), 0)
            return printed
        message = errors.read(1 << 20).decode(errors="replace")
    if process.returncode < 0 or "\ngoroutine " in message:
        raise Failed("it crashed, or was stopped at the limit of time or memory. Look for an endless loop.")
    raise Failed(message)


def _limit(pid: int, seconds: int) -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in [(resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, _MEMORY_BYTES)]:
            with suppress(OSError, ValueError):  # it has ended, or has a lower limit already
                resource.prlimit(pid, kind, (most, most))


def remembered(workspace: Workspace, name: str, inputs: Sequence[str | bytes], render: Callable[[], bytes]) -> bytes:
    """Return what the program `name` printed for these inputs before, or else render them."""
    try:
        version = workspace.once(("version", name), lambda: _version_of(name, find_program(name)))
    except Failed as error:
        raise Refused(f"`{find_program(name)} version` fails: {str(error).strip()}") from None
    try:
        entry = workspace.once("renderings", _pruned_cache) / digest([version, *inputs])
    except OSError:
        return render()
    with suppress(OSError):
        checksum, _, printed = entry.read_bytes().partition(b"\n")
        if checksum.decode(errors="replace") == digest([printed]):  # or else it is only half written
            return printed
    printed = render()
    with suppress(OSError):
        entry.touch(0o600)
        entry.write_bytes(f"{digest([printed])}\n".encode() + printed)
    return printed


@cache
def _version_of(name: str, _program: str) -> bytes:
    return run(name, ["version"])


def private_cache(name: str) -> Path:
    (folder := cache_folder() / name).mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)
    return folder


def _pruned_cache() -> Path:
    folder = private_cache("rendered")
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                entry.unlink()
    return folder


def digest(parts: Sequence[str | bytes]) -> str:
    encoded = (part if isinstance(part, bytes) else part.encode(errors="surrogatepass") for part in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in encoded)).hexdigest()


def digest_of_folder(folder: Path) -> str:
    paths = sorted(Path(inner, name) for inner, _, names in os.walk(folder) for name in names)
    return digest([part for path in paths for part in (str(path.relative_to(folder)), path.read_bytes())])
