"""Reads a registry's folder under containerd's `config_path` the way containerd does."""

import posixpath
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from chaoskube_shared.stored import Fields

HOSTS_FILE = "hosts.toml"
# What the proxy takes over from containerd. All else stays for containerd to read.
_OURS = {"server", "host", "capabilities", "ca", "client", "skip_verify", "header", "override_path"}


@dataclass(frozen=True, kw_only=True)
class Upstream:
    """This is one host that containerd would try."""

    origin: str
    root: str = "/v2"
    capabilities: list[str] | None = None
    authorities: list[str] = field(default_factory=list)
    client: list[str] = field(default_factory=list)
    skip_verify: bool = False
    headers: dict[str, list[str]] = field(default_factory=dict)
    others: Fields = field(default_factory=dict)  # such as `dial_timeout` and `rewrite`


def own_folder(config_path: Path, registry: str) -> Path:
    """Return where containerd looks first for this registry, or will once the folder exists."""
    host, colon, port = registry.rpartition(":")
    spellings = [config_path / name for name in ([f"{host}_{port}_"] if colon else []) + [registry]]
    return next((folder for folder in spellings if folder.exists()), spellings[-1])


def folder_in_use(config_path: Path, registry: str) -> Path:
    own = own_folder(config_path, registry)
    return own if own.exists() else config_path / "_default"


def canonical_host(registry: str) -> str:
    return "registry-1.docker.io" if registry == "docker.io" else registry


def read_upstreams(folder: Path, registry: str) -> list[Upstream]:
    """Return the hosts in the order that containerd tries them. The last one is the `server`."""
    file = folder / HOSTS_FILE
    if not (content := file.read_bytes() if file.exists() else b""):
        pairs = [[file, file.with_suffix(".key")] for file in sorted(folder.glob("*.cert"))]
        docker_layout = {
            "ca": [file.name for file in sorted(folder.glob("*.crt"))],
            "client": [[file.name for file in pair if file.exists()] for pair in pairs],
        }
        return [_upstream("", docker_layout, folder, registry)]
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not valid TOML: {error}") from error
    entries = [*table.get("host", {}).items(), (table.get("server", ""), table)]
    return [_upstream(address, entry, folder, registry) for address, entry in entries]


def _upstream(address: str, entry: Fields, folder: Path, registry: str) -> Upstream:
    skip_verify, override_path = entry.get("skip_verify", False), bool(address) and entry.get("override_path")
    capabilities = entry.get("capabilities") if address else None
    if not address:
        server = urlsplit(f"//{canonical_host(registry)}")
        local = server.hostname in ("localhost", "::1") or (server.hostname or "").startswith("127.")
        address = ("http://" if local and server.port not in (None, 443) else "https://") + server.netloc
        skip_verify = skip_verify or local
    url = urlsplit(address if address.startswith("http") else f"https://{address}")
    root = posixpath.normpath(url.path).rstrip("/") if url.path else ""
    clients = _listed(entry.get("client"))
    return Upstream(
        origin=f"{url.scheme}://{url.netloc.rpartition('@')[2]}",
        root=root if override_path or root.endswith("/v2") else f"{root}/v2",
        capabilities=capabilities,
        authorities=[str(folder / name) for name in _listed(entry.get("ca"))],
        client=[str(folder / name) for name in _listed(clients[0]) if name] if clients else [],
        skip_verify=skip_verify,
        headers={name: _listed(value) for name, value in entry.get("header", {}).items()},
        others={key: value for key, value in entry.items() if key not in _OURS},
    )


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []
