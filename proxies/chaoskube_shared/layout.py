"""Describes where a node keeps what registry faults need. A short-lived pod on the node finds that out."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Layout:
    socket: str = ""
    config_file: str = ""
    config_path: str = ""  # empty if containerd reads no hosts.toml
    inline_mirrors: bool = False
    base: str = ""  # config_path, or else the nearest folder above it that exists without us
    authorities: str = ""  # the node's own bundle
    certificates: list[str] = field(default_factory=list)  # what the registry's hosts.toml names outside `base`
    problem: str = ""
