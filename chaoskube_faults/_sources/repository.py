"""What may be read. A repository is untrusted, so each path that comes from one of its files is checked here."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused

_GIT_URL = re.compile(r"(?:(?:https?|ssh|git)://(?:[^/]*@)?([^/:]+)(?::\d+)?/|[^/@]+@([^/:]+):)(.+?)(?:\.git)?/*")
_resolvers: list[Callable[[Path], Path]] = []


class Repository:
    """The paths that the user gave, and the git work tree that holds each, or else the current folder."""

    def __init__(self, paths: Sequence[Path], exclude: Sequence[str] = ()) -> None:
        self._given = [real(path) for path in paths]
        self._bounds = {*self._given, *(work_tree_of(path) or Path.cwd() for path in self._given)}
        self._excludes = matcher([pattern for pattern in exclude if not Path(pattern).is_absolute()])
        self._excludes_absolute = matcher([pattern for pattern in exclude if Path(pattern).is_absolute()])
        self._has_excludes = bool(exclude)
        self.remotes = cache(self._remotes)
        self.holds = cache(self._holds)
        self.checked = cache(self._checked)
        self._roots_from = cache(self._find_roots)
        for path in paths:
            tree = work_tree_of(Path(os.path.normpath(path.absolute())))
            if tree and not real(path).is_relative_to(real(tree)):
                raise Refused(f"{path} is a link that leads out of the repository. To read it, give its target.")

    def surrounds(self, path: Path) -> bool:
        """Tell whether the path lies here, wherever it may lead."""
        return any((real(path.parent) / path.name).is_relative_to(bound) for bound in self._bounds)

    def _holds(self, path: Path) -> bool:
        """The folder .git is not a part of it, since a CI job keeps its token there."""
        target = real(path)
        below = (_parts_below(bound, target) for bound in self._bounds)
        return any(parts is not None and ".git" not in map(str.lower, parts) for parts in below)

    def _checked(self, path: Path) -> Path:
        """Return the path without links, or refuse it."""
        if not self.holds(path):
            raise Refused(
                f"{os.path.normpath(path)} leads outside the paths that you gave and their git work tree (without "
                "git, the current folder), so it is not read. To have it read, give its path too."
            )
        return shown(path)

    def excludes(self, path: Path) -> bool:
        """Match it as seen from the current folder, and from each folder that the user gave."""
        if not self._has_excludes:
            return False
        full, ending = real(path.parent) / path.name, "/" if path.is_dir() else ""
        names = [os.path.relpath(full), *(full.relative_to(top) for top in self._given if top in full.parents)]
        return self._excludes_absolute(f"{full}{ending}") or any(
            self._excludes(f"{name}{ending}") for name in names if name != "."
        )

    def possible_roots(self, file: str) -> list[Path]:
        """Return the folders that a path in this file may start from, the likeliest first."""
        return self._roots_from(real(Path(file)).parent)

    def _find_roots(self, start: Path) -> list[Path]:
        above = [folder for folder in (start, *start.parents) if self.holds(folder)] or [Path.cwd()]
        tree = work_tree_of(above[0])
        return [folder for folder in dict.fromkeys([tree, *reversed(above)]) if folder and self.holds(folder)]

    def _remotes(self) -> set[str]:
        import subprocess  # few audits need it

        urls: list[str] = []
        for tree in {work_tree_of(path) for path in self._given} - {None}:
            with suppress(OSError):  # git is not installed
                command = ["git", "-C", str(tree), "config", "--local", "--get-regexp", r"^remote\..*\.url$"]
                urls += subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
        return set(filter(None, map(address_of, urls)))


@contextmanager
def following_links_once() -> Iterator[None]:
    """Remember each real path meanwhile, since a reading asks for the same ones thousands of times."""
    _resolvers.append(cache(_resolved))
    try:
        yield
    finally:
        _resolvers.pop()


def real(path: Path) -> Path:
    return _resolvers[-1](path) if _resolvers else _resolved(path)


def _resolved(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        raise Refused(f"{str(path)!r} is not a valid path.") from None


def shown(path: Path) -> Path:
    """Return the real path, from the current folder if it lies there."""
    target = real(path)
    return target if (parts := _parts_below(Path.cwd(), target)) is None else Path(*parts)


def _parts_below(folder: Path, path: Path) -> tuple[str, ...] | None:
    """Do what `relative_to` does for real paths, in a tenth of its time."""
    return path.parts[len(folder.parts) :] if path.parts[: len(folder.parts)] == folder.parts else None


def work_tree_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")), None)


def address_of(url: str) -> str | None:
    """Return a git URL as host/path, which is the same for SSH and HTTPS and has no password."""
    found = _GIT_URL.fullmatch(url.strip().partition("?")[0])
    return f"{found[1] or found[2]}/{found[3].lstrip('/')}".lower() if found else None


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test for patterns that are written as in .gitignore."""
    if not (lines := [pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns]):
        return lambda _: False
    from pathspec import GitIgnoreSpec  # slow to import

    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except (ValueError, re.error) as error:
        raise Refused(f"A pattern of paths to leave out is not valid: {error}") from None
