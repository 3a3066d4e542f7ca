"""Puts a proxy in front of a registry on one node, and takes it out again.

Several faults on one registry form a chain. hosts.toml names the newest proxy, each proxy forwards to the next older
one, and the oldest to the real hosts. The last to leave puts the original file back. Every step is a rename, in an
order that a successor can finish after a kill at any point.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from chaoskube_shared.stored import read

from .folder import held
from .hosts import HOSTS_FILE, Upstream, folder_in_use, own_folder, read_upstreams

_MARK = "# Written by chaoskube-faults. `chaoskube-faults cleanup` restores the original, which is kept beside it.\n"
_ORIGINAL = "hosts.toml.chaoskube-faults.original"
_STATE = "hosts.toml.chaoskube-faults.json"
_SCRATCH = ".chaoskube-faults.tmp"


@dataclass(frozen=True)
class _Member:
    fault: str
    position: int
    ports: list[int]


@dataclass(kw_only=True)
class _StoredState:
    """This is stored beside hosts.toml. docs/formats.md describes it."""

    version: int = 1
    created_folder: bool
    original: str | None  # the digest of the file from before
    upstreams: list[Upstream]
    proxies: list[_Member] = field(default_factory=list)
    routed: bool = False

    def write_to(self, folder: Path) -> None:
        _write(folder / _STATE, json.dumps(asdict(self)), 0o600)  # a host's headers can hold credentials


def real_upstreams(config_path: Path, registry: str) -> list[Upstream]:
    """Return the registry's hosts as they are without any fault."""
    if state := _state_in(own_folder(config_path, registry)):
        return state.upstreams
    return read_upstreams(folder_in_use(config_path, registry), registry)


class Chain:
    def __init__(self, config_path: Path, registry: str, fault: str, base: Path | None = None) -> None:
        """Name the registry's folder. With a `base` above it, `config_path` is made if it is absent."""
        self._root = config_path
        self._base = base or config_path
        self._registry = registry
        self._fault = fault
        self._folder = own_folder(config_path, registry)
        self._position = 0

    def upstreams(self) -> list[Upstream]:
        with self._locked():
            return real_upstreams(self._root, self._registry)

    def join(self, upstreams: list[Upstream], ports: list[int]) -> bool:
        """Put this proxy in front, and return whether containerd is already known to follow this chain."""
        with self._locked():
            created = not self._folder.exists()
            state = self._state() or _StoredState(
                created_folder=created, original=_digest(self._folder / HOSTS_FILE), upstreams=upstreams
            )
            self._position = max((proxy.position for proxy in state.proxies), default=0) + 1
            state.proxies.append(_Member(self._fault, self._position, ports))
            if created:  # an empty folder would hide `_default`, so it appears complete
                (self._root / _SCRATCH).mkdir()
                self._save(self._root / _SCRATCH, state)
                (self._root / _SCRATCH).rename(self._folder)
            else:
                self._save(self._folder, state)
            return state.routed

    def mark_routed(self) -> None:
        with self._locked():
            if state := self._state():
                state.routed = True
                state.write_to(self._folder)

    def next_ports(self) -> list[int] | None:
        state = self._state()
        older = [proxy for proxy in state.proxies if proxy.position < self._position] if state else []
        return older[-1].ports if older else None

    def is_in_place(self) -> bool:
        return _is_ours(self._folder / HOSTS_FILE)

    def leave(self) -> list[str]:
        with self._locked():
            (self._folder / _SCRATCH).unlink(missing_ok=True)
            if not (state := self._state()):
                return []
            state.proxies = [proxy for proxy in state.proxies if proxy.fault != self._fault]
            hosts, original = self._folder / HOSTS_FILE, self._folder / _ORIGINAL
            if not self.is_in_place():
                original.unlink(missing_ok=True)
                (self._folder / _STATE).unlink()
                if _digest(hosts) == state.original:  # a kill fell just before or after our turn
                    return []
                return [
                    f"Something else rewrote {hosts} on a node during the fault, and that version was kept. "
                    "The file from before the fault was not put back."
                ]
            if state.proxies:
                self._save(self._folder, state)
            elif state.created_folder and {file.name for file in self._folder.iterdir()} == {HOSTS_FILE, _STATE}:
                shutil.rmtree(self._folder.rename(self._root / _SCRATCH))
            else:
                if os.path.lexists(original):
                    original.replace(hosts)
                else:
                    hosts.unlink()
                (self._folder / _STATE).unlink()
            return []

    def _save(self, folder: Path, state: _StoredState) -> None:
        state.write_to(folder)
        hosts = folder / HOSTS_FILE
        if os.path.lexists(hosts) and not _is_ours(hosts):
            (folder / _ORIGINAL).unlink(missing_ok=True)
            os.link(hosts, folder / _ORIGINAL, follow_symlinks=False)  # keeps its owner, mode and times too
        _write(hosts, _hosts_file(state.upstreams, state.proxies[-1].ports), 0o644)

    def _state(self) -> _StoredState | None:
        return _state_in(self._folder)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with held(self._root, self._base):
            shutil.rmtree(self._root / _SCRATCH, ignore_errors=True)
            yield


def _state_in(folder: Path) -> _StoredState | None:
    with suppress(FileNotFoundError):
        return read(_StoredState, json.loads((folder / _STATE).read_text()))
    return None


def _hosts_file(upstreams: list[Upstream], ports: list[int]) -> str:
    """Write hosts.toml with a port for each real host, so that containerd keeps their order and credentials apart."""

    def keys(upstream: Upstream) -> str:
        capabilities = f"capabilities = {_toml(upstream.capabilities)}\n" if upstream.capabilities else ""
        return capabilities + "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in upstream.others.items())

    *mirrors, (server, server_port) = zip(upstreams, ports, strict=True)
    tables = "".join(f'[host."http://127.0.0.1:{port}"]\n{keys(mirror)}' for mirror, port in mirrors)
    # containerd 1.6 rejects a file without a [host] table.
    return f'{_MARK}server = "http://127.0.0.1:{server_port}"\n{keys(server)}{tables or "[host]\n"}'


def _toml(value: object) -> str:
    """Write a value as TOML, which the stock image can only read. Apart from tables, values are spelt as in JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _is_ours(hosts: Path) -> bool:
    with suppress(FileNotFoundError):
        return hosts.read_bytes().startswith(_MARK.encode())
    return False


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else None


def _write(path: Path, text: str, mode: int) -> None:
    scratch = path.with_name(_SCRATCH)
    with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)
