"""Finds which folders a node's containerd reads hosts.toml from."""

import glob
import tomllib
from dataclasses import dataclass
from pathlib import Path

from chaoskube_shared.stored import Fields

from .hosts import folder_in_use

_DEFAULT_PATH = "/etc/containerd/certs.d:/etc/docker/certs.d"  # from 2.2 on
_DEFAULT_IMPORTS = ["/etc/containerd/conf.d/*.toml"]  # from 2.2 on
# From 2.1 on the transfer service pulls, unless one of these differs from its default.
_DEFAULTS_OF_TRANSFER = {
    "use_local_image_pull": False,
    "disable_snapshot_annotations": True,
    "discard_unpacked_layers": False,
    "max_concurrent_downloads": 3,
    "image_pull_with_sync_fs": False,
}


@dataclass(frozen=True)
class RegistrySettings:
    folders: list[Path]
    inline_mirrors: bool

    def folder_for(self, registry: str) -> Path | None:
        """Return the folder that containerd reads for a registry, which is the first that has something for it."""
        in_use = [folder for folder in self.folders if folder_in_use(folder, registry).exists()]
        return next(iter(in_use + self.folders), None)


def from_status(configuration: Fields) -> RegistrySettings:
    registry = configuration.get("registry", {})
    return RegistrySettings(_split(registry.get("configPath", "")), bool(registry.get("mirrors")))


def from_files(config_file: Path, version: tuple[int, ...]) -> RegistrySettings:
    """Read the settings of containerd 2 from its configuration files."""
    plugins = _plugins(config_file, _DEFAULT_IMPORTS if version >= (2, 2) else [])
    older = plugins.get("io.containerd.grpc.v1.cri") or plugins.get("cri", {})
    images = plugins.get("io.containerd.cri.v1.images", {}) | older.get("containerd", {}) | older
    registry = images.get("registry", {})
    mirrors = bool(registry.get("mirrors"))
    config_path = registry.get("config_path") or (_DEFAULT_PATH if version >= (2, 2) and not mirrors else "")
    pulls_locally = (
        version < (2, 1)
        or any(registry.get(key) for key in ("mirrors", "configs", "auths"))
        or any(images.get(key, default) != default for key, default in _DEFAULTS_OF_TRANSFER.items())
    )
    if config_path and not pulls_locally:  # the transfer service takes a list, colons and all, for one folder
        return RegistrySettings([Path(config_path)], mirrors)
    return RegistrySettings(_split(config_path), mirrors)


def _split(config_path: str) -> list[Path]:
    return [Path(folder) for folder in config_path.split(":") if folder]


def _plugins(config_file: Path, default_imports: list[str]) -> Fields:
    plugins: Fields = {}
    files = [config_file] if config_file.exists() else []
    for file in files:  # grows as imports are found
        try:
            content = tomllib.loads(file.read_text())
        except ValueError as error:
            raise ValueError(f"{file} is not valid TOML: {error}") from error
        plugins = _merged(plugins, content.get("plugins", {}))
        for pattern in content.get("imports", default_imports if file == config_file else []):
            found = map(Path, sorted(glob.glob(str(file.parent / pattern))))  # noqa: PTH207  it may be absolute
            files += [imported for imported in found if imported not in files]
    return plugins


def _merged(earlier: Fields, later: Fields) -> Fields:
    tables = [key for key in later if isinstance(later[key], dict) and isinstance(earlier.get(key), dict)]
    return earlier | later | {key: _merged(earlier[key], later[key]) for key in tables}
