"""What the sandbox did on its own, said once and briefly."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

type Tell = Callable[[str], None]

_SHOWN = 8


@dataclass
class Notes:
    supplied: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def tell(self, tell: Tell) -> None:
        for heading, entries in [("Supplied", self.supplied), ("Changed", self.changed), ("Skipped", self.skipped)]:
            if entries:
                tell(f"{heading}: {'; '.join(dict.fromkeys(entries))}")


def group(what: str, names: Iterable[str]) -> list[str]:
    """One entry for all of `names`, or none if there are none."""
    listed = list(dict.fromkeys(names))
    if len(listed) > _SHOWN:
        return [f"{what} {', '.join(listed[:_SHOWN])} and {len(listed) - _SHOWN} more"]
    return [f"{what} {', '.join(listed)}"] if listed else []
