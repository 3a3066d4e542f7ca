"""Fetches other people's programs once into the user's cache, on any platform, and never installs them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from chaoskube_faults._inputs import Refused

_CONDA_PACKAGES = {"helm": "kubernetes-helm"}


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "chaoskube-faults"
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)  # the sandbox reads it under other ids
    return folder


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, and build it first unless an earlier build finished."""
    from filelock import FileLock  # slow to import, and plain manifests need no program

    folder = cache_folder() / name
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            if os.name == "posix":
                subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
            (folder / ".complete").touch()
    return folder


def find_program(name: str) -> str:
    """Return the user's own program from PATH, or else conda-forge's."""
    if own := shutil.which(name):
        return own
    folder = cached(name, partial(fetch_from_conda_forge, [_CONDA_PACKAGES.get(name, name)]))
    if fetched := shutil.which(name, path=os.pathsep.join([str(folder / "bin"), str(folder / "Library/bin")])):
        return fetched
    raise Refused(f"conda-forge has no {name} for this system: install it, and put it on PATH.")


def fetch_from_conda_forge(specs: list[str], folder: Path) -> None:
    """Unpack packages in a process of its own, because rattler's threads would not survive the sandbox's fork."""
    print(f"Fetching {', '.join(specs)} from conda-forge (once)", file=sys.stderr)
    command = [sys.executable, "-P", str(Path(__file__).with_name("conda_forge.py")), str(folder), *specs]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise Refused(f"Could not fetch {specs[0]} from conda-forge: {done.stdout.strip()}")
