"""Keeps the results of replays between runs. docs/formats.md describes an entry.

An entry's name is a digest of all that could change its result, so it is never stale: it is only no longer asked for.
"""

import base64
import hashlib
import json
import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

import chaoskube_faults
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.folders import PROXIES
from chaoskube_faults._inputs.redaction import OUTPUT, Redactor
from chaoskube_faults._inputs.saving import replace_file
from chaoskube_faults._kube import Json
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sandbox.programs.fetching import fetch_programs
from chaoskube_faults._sources.manifest import dig, of_kind
from chaoskube_faults._sources.renderers import digest, private_cache

from .outcomes import Proved
from .scope import Scope

VERSION = 1
FOLDER_VARIABLE = "CHAOSKUBE_PROOF_CACHE"
_SUFFIX = ".proof.json"
_KEPT_SECONDS = 30 * 24 * 3600  # since it was last used
_LIBRARIES = ("mitmproxy", "h2", "kubernetes", "chaostoolkit-lib")  # they run in the sandbox, or in the replay


class ProofCache:
    """The entries for one environment. Whatever goes wrong with the folder or an entry only costs a replay."""

    def __init__(self, sandbox: Options, fleet: Fleet) -> None:
        self._sandbox = sandbox
        self._fleet = fleet

    def key_for(self, incident: str, judged: Sequence[str], scope: Scope | None) -> str | None:
        """Return the name of the entry for these workloads of one group, or None if their images could be any."""
        if not (tools := _tools_of(self._sandbox.kubernetes, self._sandbox.containerd)) or self._has_unpinned_pulls:
            return None
        seen = _text([[one.content for one in scope.in_sandbox], scope.written]) if scope else self._everything
        return digest([str(VERSION), tools, self._sandbox.images, self._archives, incident, *judged, seen])

    def get(self, key: str) -> dict[str, Proved] | None:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            entry = json.loads((path := _folder() / f"{key}{_SUFFIX}").read_bytes())
            if entry["version"] == VERSION and entry["checksum"] == digest([key, _text(entry["proofs"])]):
                with suppress(OSError):
                    path.touch()
                return {name: Proved(**proved) for name, proved in entry["proofs"].items()}
        return None

    def put(self, key: str, proofs: Mapping[str, Proved]) -> None:
        """Keep a group's results. If one is inconclusive or quotes a secret, drop what an earlier run left instead."""
        stored = json.loads(json.dumps({name: proved._asdict() for name, proved in proofs.items()}))
        entry = {"version": VERSION, "checksum": digest([key, _text(stored)]), "proofs": stored}
        with suppress(OSError, Refused):
            path = _folder() / f"{key}{_SUFFIX}"
            if any(proved.verdict == "inconclusive" or self._quotes_a_secret(proved) for proved in proofs.values()):
                path.unlink()
            else:
                replace_file(path, json.dumps(entry).encode())

    def _quotes_a_secret(self, proved: Proved) -> bool:
        """A kubelet's event may repeat a hook's command, or what a probe printed."""
        evidence = proved.evidence
        said = [evidence["cause"], evidence["met"], *evidence["warnings"], *evidence.get("measured", {}).values()]
        return any(OUTPUT.text(self._secrets.text(text)) != text for text in [*said, proved.advice or ""])

    @cached_property
    def _secrets(self) -> Redactor:
        manifests = self._fleet.manifests
        containers = [container for one in manifests for container in one.containers]
        public = " ".join([*(one.identity for one in manifests), *(str(one.get("image")) for one in containers)])
        values = (value for one in of_kind(manifests, "Secret") for value in _values_of(one.content))
        variables = [{str(one.get("name")): one.get("value")} for found in containers for one in found.get("env") or ()]
        return Redactor({"values": [value for value in values if value not in public]}, variables)

    @cached_property
    def _everything(self) -> str:
        return digest(sorted(_text(one.content) for one in self._fleet.manifests))

    @cached_property
    def _archives(self) -> str:
        return " ".join(map(_digest_of_file, self._sandbox.archives))

    @cached_property
    def _has_unpinned_pulls(self) -> bool:
        """A registry may serve another image under the same tag tomorrow."""
        images = (str(container.get("image")) for one in self._fleet.manifests for container in one.containers)
        return self._sandbox.images == "pull" and not all("@" in image for image in images)


def remove_unused_entries() -> None:
    with suppress(OSError):
        for entry in _folder().glob(f"*{_SUFFIX}"):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                entry.unlink()


def _folder() -> Path:
    if not (chosen := os.environ.get(FOLDER_VARIABLE, "").strip()):
        return private_cache("proofs")
    (folder := Path(chosen).expanduser()).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def _text(content: object) -> str:
    return json.dumps(content, default=str)


def _values_of(secret: Json) -> Iterator[str]:
    yield from map(str, dig(secret, "stringData").values())
    for encoded in dig(secret, "data").values():
        with suppress(ValueError):
            yield base64.b64decode(str(encoded)).decode()


@cache
def _tools_of(kubernetes: str, containerd: str) -> str | None:
    """Return a digest of this product's code and of the sandbox's programs, or None if those cannot be fetched."""
    try:
        programs = fetch_programs(kubernetes, containerd)
    except Refused:
        return None  # the sandbox will say why
    roots = (Path(chaoskube_faults.__file__).parent, PROXIES)
    code = (file for root in roots for file in sorted(root.rglob("*.py")))
    # conda names each record after the package's version and build.
    packages = sorted(one.name for root in (programs.kubernetes, programs.dns) for one in root.glob("conda-meta/*"))
    runtime = (programs.containerd / "usr/bin/containerd", programs.packages / "usr/sbin/runc", programs.busybox)
    versions = [platform.machine(), platform.python_version(), *map(metadata.version, _LIBRARIES)]
    return digest([*(file.read_bytes() for file in code), *packages, *map(_digest_of_file, runtime), *versions])


def _digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
