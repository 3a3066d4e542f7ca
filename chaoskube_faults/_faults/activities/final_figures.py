"""Gives the probes that failed on an outage that outage's final figures.

Such a probe answers as soon as it is sure, which may be in the middle of the outage. The reports count all of it.
"""

from dataclasses import dataclass, field

from chaoskube_faults._faults.lifecycle.observer import Observer
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs.toolkit import Values

from .probing import Outage


@dataclass
class FinalFigures(Observer):
    _waiting: list[tuple[Values, Outage]] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run) -> "FinalFigures":
        return run.observers.find_or_start(cls, None, cls)

    def fill_in_later(self, note: Values, outage: Outage) -> None:
        """Remember a probe's `note`, which is the very mapping that the journal holds."""
        self._waiting.append((note, outage))

    def fill_in(self) -> None:
        """Rewrite the notes. Call it once the other observers have made their reports."""
        for note, outage in self._waiting:
            if final := outage.as_reported():
                note.update(message=final.message, measured=final.measured, details=final.details)
