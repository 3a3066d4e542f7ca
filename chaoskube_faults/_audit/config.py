"""The audit's options, and the file `chaoskube-faults.yaml` that may hold them.

The file comes with the repository, so it is not trusted. It names no path outside its git work tree, and it cannot make
the audit fetch anything, start anything or read a cluster.
"""

import glob
import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from chaoskube_faults._incidents.audited import AUDITED_NAMES
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import read_documents
from chaoskube_faults._inputs.phrases import either
from chaoskube_faults._sources.repository import work_tree_of

from . import file_fields
from .file_fields import several
from .findings import DEFAULT_FAIL_ON, SEVERITIES, Severity
from .stated_facts import read_entries

DEFAULT_FILE = Path("chaoskube-faults.yaml")
_VERSION = 1
_COMMAND_LINE_ONLY = (
    *("fetch", "all-namespaces", "kubeconfig", "context"),
    *("prove", "images", "load", "containerd", "shard", "json"),
)
_PATH_FIELDS = ("paths", "values", "charts", "baseline", "fix_dir", "experiment_dir", "report_dir")


@dataclass(frozen=True, kw_only=True)
class Config:
    """Each field but `workloads` is the option of the same name."""

    paths: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()
    values: tuple[Path, ...] = ()
    set_values: tuple[str, ...] = field(default=(), repr=False)
    release: str | None = None
    namespace: str | None = None
    api_versions: tuple[str, ...] = ()
    charts: tuple[Path, ...] = ()
    kubernetes: str | None = None
    incidents: tuple[str, ...] = ()
    fail_on: Severity = DEFAULT_FAIL_ON
    baseline: Path | None = None
    fix_dir: Path | None = None
    experiment_dir: Path | None = None
    report_dir: Path | None = None
    workloads: dict[str, dict[str, Any]] = field(default_factory=dict)  # their facts

    def overridden_by(self, given: Mapping[str, Any]) -> Self:
        """Return a copy in which each option that was given replaces its key. Only `--set` adds, as it does in helm."""
        chosen = {name: value for name, value in given.items() if value not in (None, ())}
        chosen["set_values"] = (*self.set_values, *chosen.get("set_values", ()))
        return replace(self, **chosen)


def _version(value: object, where: str) -> str:
    """YAML reads 1.30 as the number 1.3."""
    return f"{value:.2f}" if isinstance(value, float) else file_fields.text(value, where)


def _severity(value: object, where: str) -> str:
    if (word := str(value).strip().lower()) not in SEVERITIES:
        raise Refused(f"{where} must be {either(SEVERITIES)}.")
    return word


def _facts_by_workload(value: object, where: str) -> dict[str, dict[str, Any]]:
    for name, facts in value.items() if isinstance(value, dict) else ():
        if not isinstance(facts, dict):
            raise Refused(f"{where}.{name} must be a mapping, such as {{starts-in: 40s}}.")
    if not isinstance(value, dict):
        raise Refused(
            f"{where} must map each workload to what is known of its program, such as deployment/web: "
            f"{{starts-in: 40s}}."
        )
    return {str(name): {str(key): fact for key, fact in facts.items()} for name, facts in value.items()}


# How to read each key of the file.
_READERS: dict[str, file_fields.Reader[Any]] = {
    "paths": several(file_fields.path, "[k8s]"),
    "exclude": several(file_fields.text, "[vendor/]"),
    "values": several(file_fields.path, "[values-prod.yaml]"),
    "set": several(file_fields.exact_text, "[replicas=2, image.tag=1.10]"),
    "release": file_fields.text,
    "namespace": file_fields.text,
    "api-versions": several(file_fields.text, "[monitoring.coreos.com/v1]"),
    "charts": several(file_fields.path, "[charts]"),
    "kubernetes": _version,
    "incidents": several(file_fields.text, "[rollout, node-drain]"),
    "fail-on": _severity,
    "baseline": file_fields.path,
    "fix-dir": file_fields.path,
    "experiment-dir": file_fields.path,
    "report-dir": file_fields.path,
    "workloads": _facts_by_workload,
}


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
        if name not in AUDITED_NAMES:
            raise Refused(f"{file}: incidents: there is no incident {name!r}{suggestion(name, AUDITED_NAMES)}")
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
    return replace(config, **located)


def report_dir_in(named: Path | None) -> Path | None:
    """Return the file's `report-dir` even if another key is wrong, so that earlier reports can be withdrawn."""
    with suppress(Refused, LookupError, TypeError, ValueError):
        if (file := file_in_force(named)) and file.is_file():  # a pipe can be read only once
            return _located(file.parent, file_fields.path(read_documents(file)[0]["report-dir"], ""), "")
    return None


def _content_of(file: Path) -> dict[str, Any]:
    documents = read_documents(file) or [{}]
    if len(documents) > 1 or not isinstance(content := documents[0], dict):
        raise Refused(f"{file} should hold one mapping of options, such as `paths: [k8s]`.")
    version = str(content.pop("version", _VERSION)).strip()
    if version.isdecimal() and int(version) > _VERSION:
        raise Refused(f"{file} has version {version}, which needs a newer chaoskube-faults.")
    if version not in ("1", "1.0"):
        raise Refused(f"{file} has an unknown format version. Write `version: {_VERSION}`.")
    known = ["version", *_READERS]
    for key in map(str, content):
        if key in _COMMAND_LINE_ONLY:
            raise Refused(f"{file}: {key} cannot be set in a file. Give --{key} on the command line.")
        if key not in known:
            raise Refused(f"{file}: there is no key {key!r}{suggestion(key, known)}")
    return {key: value for key, value in content.items() if value is not None}


def _validated(file: Path, content: dict[str, Any]) -> Config:
    read = {key: _READERS[key](value, f"{file}: {key}") for key, value in content.items()}
    return Config(**{"set_values" if key == "set" else key.replace("-", "_"): value for key, value in read.items()})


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
