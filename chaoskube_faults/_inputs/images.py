"""Parses image and registry names, and completes them as container runtimes do."""

import re
from typing import NamedTuple, Self

DOCKER_HUB = "docker.io"
STOCK_PROXY_IMAGE = "docker.io/mitmproxy/mitmproxy:12.3.1"
STOCK_PROXY_DIGEST = "sha256:2711066c855659b5af8b1dbb84494ed3eff69b42ece439c60b4fe09a2db829d4"
UNPINNED_LABEL = "chaoskube-faults/proxy-image-by-tag"  # on nodes whose mirror serves another build under that tag
_HUB_ALIASES = {"index.docker.io", "registry-1.docker.io"}
_HOST = re.compile(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?")
_IMAGE = re.compile(r"(?P<path>[a-z0-9][a-z0-9._/-]*)(:(?P<tag>\w[\w.-]{0,127}))?(@(?P<digest>\w+:[0-9a-f]{32,}))?")


def parse_registry(text: str) -> str:
    host = re.sub(r"^https?://|(/v2)?/?$", "", text.strip().lower())
    if not _HOST.fullmatch(host):
        raise ValueError("give the registry's host, such as docker.io or registry.example.com:5000, without a path")
    return DOCKER_HUB if host in _HUB_ALIASES else host


def full_repository(registry: str, repository: str) -> str:
    return f"library/{repository}" if registry == DOCKER_HUB and "/" not in repository else repository


class Image(NamedTuple):
    registry: str
    repository: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        first, slash, rest = text.strip().partition("/")
        has_host = slash and ("." in first or ":" in first or first == "localhost")
        registry = parse_registry(first) if has_host else DOCKER_HUB
        if not (match := _IMAGE.fullmatch(rest if has_host else text.strip())):
            raise ValueError("this is not an image name. Write it like registry.example.com/team/app:1.2")
        tag = match["tag"] or (None if match["digest"] else "latest")
        return cls(registry, full_repository(registry, match["path"]), tag, match["digest"])

    @property
    def place(self) -> str:
        """Return the repository with its digest or tag, without the registry."""
        return self.repository + (f"@{self.digest}" if self.digest else f":{self.tag}")

    def __str__(self) -> str:
        return f"{self.registry}/{self.place}"
