"""Manages the folder of `--report-dir`, which may also hold the user's files.

A hidden file there has the checksum of each report that was written. Only a file that still matches it is ever replaced
or removed. The reports of a game day never are, since no command can make them again: they move to a subfolder.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.saving import create_folder, replace_file, set_aside, writing_to
from chaoskube_faults._kube import log

_CHECKSUMS = ".chaoskube-faults-checksums"
# What the start of each report holds in every release. It tells an edited report from another program's file.
_SIGNATURES = {
    "report.html": rb"--deviated:",
    "summary.md": rb"## .*chaoskube-faults( audit)?: ",
    "junit.xml": rb'<testsuite [^>]*name="chaoskube-faults',
    "result.json": rb'"verdict":\s*"\w+",\s*"exit_code":',
    "audit.json": rb'"version":\s*\d+,\s*"findings":',
    "audit.sarif": rb'"name":\s*"chaoskube-faults"',
}
_START_BYTES = 64 << 10


class _Checksums(BaseModel):
    version: Literal[1] = 1
    files: dict[str, list[str]] = {}
    game_day: list[str] = []  # the files that tell what people did and noted


class ReportFolder:
    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Take charge of the folder. The `inputs` that the command reads are never written, renamed or removed."""
        self.path = path
        self._inputs = list(inputs)
        self._written: set[str] = set()  # the checksums of what this command wrote

    def is_input(self, name: str) -> bool:
        for path in self._inputs:
            with suppress(OSError):
                if path.samefile(self.path / name):
                    return True
        return False

    def is_free(self, name: str) -> bool:
        """Return whether a file of this name can be written with nothing lost and nothing set aside."""
        return not os.path.lexists(self.path / name) or (not self.is_input(name) and self._is_unchanged(name))

    def withdraw(self, names: Iterable[str], *, keeping: Iterable[str] = ()) -> None:
        """Take earlier reports away, so that none passes for this command's. Those in `keeping` are set aside."""
        self._keep_game_day()
        for name in names:
            if self.is_input(name):
                continue
            try:
                if self._is_unchanged(name) and name not in keeping:
                    (self.path / name).unlink()
                elif self._is_a_report(name):
                    self._set_aside(name)
            except OSError as error:
                raise Refused(f"Cannot remove the earlier report {self.path / name}: {error.strerror}") from error

    def make_room(self, names: Iterable[str]) -> None:
        """Withdraw earlier reports, and refuse to go on if any other file has the name of one."""
        self.withdraw(names := list(names))
        for name in names:
            if os.path.lexists(self.path / name):
                why = "this command reads it" if self.is_input(name) else "it is not a report of chaoskube-faults"
                raise Refused(
                    f"A report would replace {self.path / name}, but {why}. Move it, or choose another --report-dir."
                )

    def write(self, texts: Mapping[str, str], *, of_a_game_day: bool = False) -> None:
        """Write each text under its name. A file that someone has changed meanwhile is set aside."""
        self._keep_game_day()  # another command may have ended since this one began
        contents = {name: text.encode(errors="replace") for name, text in texts.items() if not self.is_input(name)}
        checksums = self._read_checksums()
        for name, content in contents.items():
            if not self.is_free(name):
                self._set_aside(name)
            # The old one stays listed, in case the command is killed before the file is replaced.
            checksums.files[name] = [*filter(None, [self._checksum_of(name)]), hashlib.sha256(content).hexdigest()]
            self._written.add(checksums.files[name][-1])
        others = [name for name in checksums.game_day if name not in contents]
        checksums.game_day = [*others, *contents] if of_a_game_day else others
        self._write_checksums(checksums)
        for name, content in contents.items():
            replace_file(self.path / name, content)

    def hand_over(self, name: str) -> None:
        """Count the file as the user's from now on, although it is unchanged."""
        checksums = self._read_checksums()
        if checksums.files.pop(name, None):
            self._write_checksums(checksums)

    def _keep_game_day(self) -> None:
        """Move another command's game day to a subfolder, where its files keep their names and so still open."""
        checksums = self._read_checksums()
        names = [
            name
            for name in checksums.game_day
            if Path(name).name == name
            and not self.is_input(name)
            and self._checksum_of(name) not in (None, *self._written)
        ]
        if not names:
            return
        with writing_to(self.path):
            ended = time.localtime(max((self.path / name).stat().st_mtime for name in names))
            kept = create_folder(self.path / time.strftime("game-day-%Y-%m-%d-%H%M%S", ended))
            for name in names:
                (self.path / name).rename(kept / name)
        checksums.game_day = [name for name in checksums.game_day if name not in names]
        self._write_checksums(checksums)
        log.warning("The reports of the earlier game day were moved to %s, so that nothing in them is lost.", kept)

    def _set_aside(self, name: str) -> None:
        log.warning(
            "The earlier report %s was kept as %s, so that nothing in it is lost.",
            self.path / name,
            set_aside(self.path / name).name,
        )

    def _is_unchanged(self, name: str) -> bool:
        return self._checksum_of(name) in self._read_checksums().files.get(name, ())

    def _is_a_report(self, name: str) -> bool:
        if name not in _SIGNATURES or not self._is_plain_file(name):
            return False
        with (self.path / name).open("rb") as file:
            return bool(re.search(_SIGNATURES[name], file.read(_START_BYTES)))

    def _is_plain_file(self, name: str) -> bool:
        return (self.path / name).is_file() and not (self.path / name).is_symlink()

    def _checksum_of(self, name: str) -> str | None:
        with suppress(OSError):
            if self._is_plain_file(name):
                with (self.path / name).open("rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _read_checksums(self) -> _Checksums:
        try:
            return _Checksums.model_validate_json((self.path / _CHECKSUMS).read_bytes())
        except (OSError, ValidationError):
            return _Checksums()

    def _write_checksums(self, checksums: _Checksums) -> None:
        replace_file(self.path / _CHECKSUMS, checksums.model_dump_json().encode() + b"\n")
