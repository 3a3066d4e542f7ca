"""Defines the rules of a fault that only adds API objects or sets fields of existing ones."""

from dataclasses import dataclass, field
from typing import Any

from .kube import Json, Resource
from .rules import Rules


@dataclass(frozen=True, kw_only=True)
class Target:
    api_version: str
    plural: str
    kind: str
    ns: str | None
    name: str

    @property
    def resource(self) -> Resource:
        return Resource(self.api_version, self.plural, self.kind)

    @property
    def path(self) -> str:
        return self.resource.at(self.ns, self.name)

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


@dataclass(frozen=True)
class Addition:
    target: Target
    body: Json  # all but its type and metadata


@dataclass(frozen=True)
class Edit:
    target: Target
    keys: list[str]
    ours: Any
    original: Any


@dataclass(frozen=True, kw_only=True)
class Changes(Rules):
    additions: list[Addition] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
