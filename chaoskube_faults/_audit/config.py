"""The audit's options, and the file `chaoskube-faults.yaml` that may hold them.

The file comes with the repository, so it is not trusted. It names no path outside its git work tree, and it cannot make
the audit fetch anything, start anything or read a cluster.
"""

import glob
import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_documents
from chaoskube_faults._sources.repository import work_tree_of

from .findings import DEFAULT_FAIL_ON, Severity
from .stated_facts import read_entries

DEFAULT_FILE = Path("chaoskube-faults.yaml")
_VERSION = 1
_COMMAND_LINE_ONLY = (
    *("fetch", "all-namespaces", "kubeconfig", "context"),
    *("prove", "images", "load", "containerd", "shard", "json"),
)
_PATH_FIELDS = ("paths", "values", "charts", "baseline", "fix_dir", "experiment_dir", "report_dir")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_version(value: object) -> object:
    """YAML reads 1.30 as the number 1.3."""
    return f"{value:.2f}" if isinstance(value, float) else value


def _as_path(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip() or "\0" in str(value):
        raise ValueError("give a path")
    return str(value).strip()


type _Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
type _Path = Annotated[Path, BeforeValidator(_as_path)]
type _Several[T] = Annotated[tuple[T, ...], BeforeValidator(_as_list)]


class Config(BaseModel):
    """Each key but `workloads` is the option of the same name."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, alias_generator=lambda name: name.replace("_", "-")
    )

    version: Literal[1] = 1
    paths: _Several[_Path] = ()
    exclude: _Several[_Text] = ()
    values: _Several[_Path] = ()
    set_values: _Several[str] = Field(default=(), alias="set", repr=False)
    release: _Text | None = None
    namespace: _Text | None = None
    api_versions: _Several[_Text] = ()
    charts: _Several[_Path] = ()
    kubernetes: Annotated[_Text, BeforeValidator(_as_version)] | None = None
    incidents: _Several[_Text] = ()
    fail_on: Annotated[Severity, BeforeValidator(lambda value: str(value).strip().lower())] = DEFAULT_FAIL_ON
    baseline: _Path | None = None
    fix_dir: _Path | None = None
    experiment_dir: _Path | None = None
    report_dir: _Path | None = None
    workloads: dict[str, dict[str, Any]] = Field(default_factory=dict)  # their facts

    def overridden_by(self, given: Mapping[str, Any]) -> Self:
        """Return a copy in which each option that was given replaces its key. Only `--set` adds, as it does in helm."""
        chosen = {name: value for name, value in given.items() if value not in (None, ())}
        return self.model_copy(update=chosen | {"set_values": (*self.set_values, *chosen.get("set_values", ()))})


def file_in_force(named: Path | None) -> Path | None:
    """Return the file of `--config`, or else the one in the current folder, if there is one."""
    if named or not os.path.lexists(DEFAULT_FILE):
        return named
    _check_inside(DEFAULT_FILE, _boundary_of(Path()), f"{DEFAULT_FILE} is a link that")
    return DEFAULT_FILE


def read_config(file: Path | None) -> Config:
    """Read the file, and make its paths relative to the current folder. Without `paths`, it stands for its folder."""
    if file is None:
        return Config()
    config = _validated(file, _content_of(file))
    for name in config.incidents:
        if name not in AUDITED:
            raise Refused(f"{file}: incidents: there is no incident {name!r}{suggestion(name, AUDITED)}")
    read_entries(config.workloads, f"{file}: workloads")
    located: dict[str, Any] = {"exclude": tuple(_pattern_from(file.parent, pattern) for pattern in config.exclude)}
    for name in _PATH_FIELDS:
        where, value = f"{file}: {name.replace('_', '-')}:", getattr(config, name)
        if isinstance(value, tuple):
            located[name] = tuple(_located(file.parent, path, where) for path in value)
        elif value:
            located[name] = _located(file.parent, value, where)
    for index in located["fix_dir"].rglob("kustomization.yaml") if config.fix_dir else ():  # an audit adds to these
        _check_inside(index, _boundary_of(file.parent), f"{file}: fix-dir: {index}")
    if not config.paths and _is_inside(file.parent, _boundary_of(file.parent)):
        located["paths"] = (file.parent,)
    return config.model_copy(update=located)


def report_dir_in(named: Path | None) -> Path | None:
    """Return the file's `report-dir` even if another key is wrong, so that earlier reports can be withdrawn."""
    with suppress(Refused, LookupError, TypeError, ValueError):
        if (file := file_in_force(named)) and file.is_file():  # a pipe can be read only once
            return _located(file.parent, Path(_as_path(read_documents(file)[0]["report-dir"])), "")
    return None


def _content_of(file: Path) -> dict[str, Any]:
    documents = read_documents(file) or [{}]
    if len(documents) > 1 or not isinstance(content := documents[0], dict):
        raise Refused(f"{file} should hold one mapping of options, such as `paths: [k8s]`.")
    version = str(content.pop("version", _VERSION)).strip()
    if version.isdecimal() and int(version) > _VERSION:
        raise Refused(f"{file} has version {version}, which needs a newer chaoskube-faults.")
    if version not in ("1", "1.0"):
        raise Refused(f"{file}: version: give {_VERSION}, the version of this file's format.")
    known = [str(field.alias) for field in Config.model_fields.values()]
    for key in map(str, content):
        if key in _COMMAND_LINE_ONLY:
            raise Refused(f"{file}: {key} cannot be set in a file. Give --{key} on the command line.")
        if key not in known:
            raise Refused(f"{file}: there is no key {key!r}{suggestion(key, known)}")
    return {key: value for key, value in content.items() if value is not None}


def _validated(file: Path, content: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]  # its `input` is not shown, since it may be a secret
        problem = first["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
        hint = ", such as [replicas=2, image.tag=1.10]" if first["loc"][0] == "set" else ""
        raise Refused(f"{file}: {'.'.join(map(str, first['loc']))}: {problem[0].lower()}{problem[1:]}{hint}") from None


def _pattern_from(folder: Path, pattern: str) -> str:
    """As in .gitignore, a pattern with a slash before its end starts at the file's folder, and `!` takes one back."""
    body = pattern.removeprefix("!")
    if folder == Path() or "/" not in body.rstrip("/"):
        return pattern.replace("/", "./", 1) if pattern.startswith("/") else pattern
    start = glob.escape(Path(os.path.relpath(folder)).as_posix())
    whole = posixpath.normpath(f"{start}/{body}") + ("/" if body.endswith("/") else "")
    return f"./{whole}" if body == pattern else f"!/{whole}"


def _located(folder: Path, written: Path, where: str) -> Path:
    if str(written) == "-" or str(written).startswith("~"):
        raise Refused(f"{where} {written} can be given only on the command line.")
    path = folder / written
    _check_inside(path, _boundary_of(folder), f"{where} {written}")
    plain = Path(os.path.normpath(path))  # so that files and environments are named as on the command line
    return plain if os.path.realpath(plain) == os.path.realpath(path) else path


def _boundary_of(folder: Path) -> Path:
    """Return the git work tree that holds the folder, or else the current folder."""
    return work_tree_of(folder.resolve()) or Path.cwd()


def _is_inside(path: Path, boundary: Path) -> bool:
    real = Path(os.path.realpath(path))
    return real.is_relative_to(boundary) and ".git" not in map(str.lower, real.relative_to(boundary).parts)


def _check_inside(path: Path, boundary: Path, subject: str) -> None:
    if not _is_inside(path, boundary):
        raise Refused(f"{subject} leads outside the files of {boundary}. Give such a path on the command line.")
