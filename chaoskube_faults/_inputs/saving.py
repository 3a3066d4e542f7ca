"""Writes files into a user's folders without losing any that is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from . import Refused


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a message that names the path."""
    try:
        yield
    except OSError as error:
        raise Refused(f"Cannot write to {path}: {error.strerror}") from error


def create_file(path: Path, text: str) -> bool:
    """Write the file unless its name is taken, and return whether it was written."""
    with writing_to(path):
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            return False
    return True


def create_folder(path: Path) -> Path:
    """Make a new folder, named NAME-2 and so on if its name is taken, and return its path."""
    names = (f"{path.name}-{number}" if number > 1 else path.name for number in count(1))
    with writing_to(path):
        (made := next(free for free in map(path.with_name, names) if not os.path.lexists(free))).mkdir()
    return made


def has_text(path: Path, text: str) -> bool:
    """Return whether the file holds this text, whatever line endings an editor or git gave it."""
    try:
        return path.read_text("utf-8-sig") == text
    except (OSError, UnicodeError):
        return False


def replace_file(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that a killed command leaves either the old content or the new."""
    partial = path.with_name(f".chaoskube-faults-{os.getpid()}.partial")
    with writing_to(path):
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def set_aside(path: Path) -> Path:
    """Rename the file to NAME.bak, or to NAME.2.bak and so on if that is taken, and return its new path."""
    names = (f"{path.name}.{number}.bak" if number > 1 else f"{path.name}.bak" for number in count(1))
    with writing_to(path):
        return path.rename(next(free for free in map(path.with_name, names) if not os.path.lexists(free)))
