"""Reads and merges kubeconfig files by kubectl's rules.

The Kubernetes client has a merger of its own, but there the last `current-context` wins and an empty file is an error.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_shared.kube import Json

DEFAULT = "~/.kube/config"
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Choice(NamedTuple):
    context: str
    cluster_name: str
    cluster: Json
    user: Json


def existing_files(listed: str | None) -> list[Path]:
    """Return the files that a value of KUBECONFIG names and that exist."""
    paths = [Path(os.path.expanduser(entry)) for entry in (listed or DEFAULT).split(os.pathsep) if entry]  # noqa: PTH111
    return list(dict.fromkeys(path.absolute() for path in paths if os.path.exists(path)))  # noqa: PTH110


@dataclass
class Kubeconfig:
    files: list[Path] = field(default_factory=list)  # those that hold anything
    current: str | None = None
    entries: dict[str, dict[str, Json]] = field(default_factory=lambda: {"context": {}, "cluster": {}, "user": {}})

    @classmethod
    def read(cls, files: list[Path]) -> Self:
        merged = cls()
        for path in files:
            try:
                merged._add(path)
            except OSError as error:
                raise Refused(f"Cannot read the kubeconfig {path}: {error.strerror}") from None
            except (yaml.YAMLError, ValueError, AttributeError, TypeError, KeyError) as error:
                mark = getattr(error, "problem_mark", None)  # its message would quote the file
                raise Refused(f"{path} is not a kubeconfig{f': see line {mark.line + 1}' if mark else '.'}") from None
        return merged

    def choose(self, context: str | None) -> Choice:
        if not (name := context or self.current):
            known = suggestion("", self.entries["context"])
            raise Refused(f"{self} has no current-context: give --context, or set KUBERNETES_CONTEXT{known}")
        chosen = self._entry("context", name)
        cluster = self._entry("cluster", cluster_name := str(chosen.get("cluster", "")))
        if not cluster.get("server"):
            raise Refused(f"In {self}, the cluster {cluster_name} has no server.")
        user = self.entries["user"].get(str(chosen.get("user")), {})  # `kubectl proxy` needs none
        return Choice(name, cluster_name, cluster, user)

    def __str__(self) -> str:
        return os.pathsep.join(map(str, self.files)) or "The kubeconfig"

    def _entry(self, kind: str, name: str) -> Json:
        if name not in (known := self.entries[kind]):
            raise Refused(f"{self} has no {kind} called {name!r}{suggestion(name, known)}")
        return known[name]

    def _add(self, path: Path) -> None:
        """Merge in a file. The first file to define a name wins, with its whole entry."""
        if not (content := next(yaml.safe_load_all(path.read_bytes()), None)):
            return
        self.files.append(path)
        self.current = self.current or str(content.get("current-context") or "") or None
        for kind, known in self.entries.items():
            for entry in content.get(f"{kind}s") or ():
                known.setdefault(str(entry["name"]), _resolved(entry.get(kind) or {}, path.parent))


def _resolved(entry: Json, folder: Path) -> Json:
    """Return the entry without empty values, and with its paths resolved against its own file's folder."""
    resolved: Json = {key: str(folder / value) if key in _PATHS else value for key, value in entry.items() if value}
    if os.path.dirname(command := resolved.get("exec", {}).get("command", "")):  # noqa: PTH120
        resolved["exec"] = resolved["exec"] | {"command": str(folder / command)}  # a bare name is for PATH
    return resolved
