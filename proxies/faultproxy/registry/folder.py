"""Makes and removes containerd's `config_path` folder, which many distributions name and do not create.

The topmost folder that we make holds a mark, so that whichever fault ends last can remove it again.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_MARK = ".chaoskube-faults.created"
_SCRATCH = ".chaoskube-faults.folder"


def base_of(folder: Path) -> Path:
    """Return the folder itself, or else the nearest one above it that exists without us."""
    places = [folder, *folder.parents]
    ours = (place.parent for place in places if (place / _MARK).exists())
    return next(ours, None) or next(place for place in places if place.is_dir())


@contextmanager
def held(folder: Path, base: Path) -> Iterator[None]:
    """Make sure that the folder exists, and lock it. Afterwards, what we made of it goes again if it holds no file."""
    with ExitStack() as stack:
        stack.enter_context(_locked(base))
        if folder != base:
            top = base / folder.relative_to(base).parts[0]
            shutil.rmtree(base / _SCRATCH, ignore_errors=True)
            _make(top, folder)
            stack.callback(_remove_if_unused, top)
            stack.enter_context(_locked(folder))  # the first release locks only this
        yield


def _make(top: Path, folder: Path) -> None:
    if not top.exists():  # a rename, so that it never stands without its mark
        (scratch := top.with_name(_SCRATCH)).mkdir()
        (scratch / _MARK).touch()
        scratch.rename(top)
    folder.mkdir(parents=True, exist_ok=True)


def _remove_if_unused(top: Path) -> None:
    files = [path.name for path in top.rglob("*") if not path.is_dir()]
    if files == [_MARK]:
        shutil.rmtree(top.rename(top.with_name(_SCRATCH)))
    elif [name for name in files if "chaoskube-faults" in name] == [_MARK]:  # it is somebody else's by now
        (top / _MARK).unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
