"""The name of a workload as kubectl takes it."""

from typing import NamedTuple, Self

from .workload import kind_named


class Spelling(NamedTuple):
    """`web`, `deploy/web` or `deployments.apps/web`."""

    kind: str  # empty for any
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, name = text.rpartition("/")
        known = kind_named(kind)
        return cls(known.resource.kind.lower() if known else kind.lower(), name)

    def fits(self, title: str) -> bool:
        kind, _, name = title.partition("/")
        return name == self.name and self.kind in ("", kind)
