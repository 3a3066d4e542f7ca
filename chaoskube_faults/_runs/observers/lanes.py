"""Keeps one object's history during a run, as a row of phases."""

from dataclasses import dataclass, field

from chaoskube_faults._runs.result import LaneResult, LaneWarning, Phase

_MAX_CHANGES = 100
_MAX_WARNINGS = 20
CALM = ("running", "bound", "healthy")

type PhaseSpan = tuple[float, float, str]


@dataclass
class Lane:
    kind: str
    name: str
    changes: list[tuple[float, str | None]] = field(default_factory=list)  # None once the object is gone
    overlays: list[PhaseSpan] = field(default_factory=list)  # what events tell afterwards, such as how a pull split
    warnings: list[LaneWarning] = field(default_factory=list)
    node: str | None = None

    def enter(self, at: float, phase: str | None) -> None:
        if not self.changes or self.changes[-1][1] != phase:
            self.changes[_MAX_CHANGES - 1 :] = []
            self.changes.append((at, phase))

    def overlay(self, *spans: PhaseSpan) -> None:
        self.overlays = [*self.overlays, *spans][-_MAX_CHANGES:]

    def warn(self, at: float, reason: str, message: str) -> None:
        self.warnings[_MAX_WARNINGS - 1 :] = []
        self.warnings.append({"at": round(at, 3), "reason": reason, "message": message[:600]})

    def spans(self, end: float) -> list[PhaseSpan]:
        ends = [*(at for at, _ in self.changes[1:]), end]
        spans = [(at, until, phase) for (at, phase), until in zip(self.changes, ends, strict=False) if phase]
        for overlay in self.overlays:
            spans = carve(spans, overlay)
        return spans

    def result(self, end: float) -> LaneResult:
        phases: list[Phase] = [
            {"from": round(a, 3), "to": round(b, 3), "phase": phase} for a, b, phase in self.spans(end)
        ]
        return {
            "kind": self.kind,
            "name": self.name,
            "node": self.node,
            "phases": phases,
            "warnings": list(self.warnings),
        }


def carve(spans: list[PhaseSpan], overlay: PhaseSpan) -> list[PhaseSpan]:
    """Give the overlay's part of each waiting span to its phase. The spans' total stays as it is."""
    begin, end, new = overlay
    carved = []
    for start, stop, phase in spans:
        low, high = min(max(begin, start), stop), max(min(end, stop), start)
        if phase in (*CALM, "termination", "admission") or low >= high:
            carved.append((start, stop, phase))
        else:
            carved += [
                span for span in [(start, low, phase), (low, high, new), (high, stop, phase)] if span[0] < span[1]
            ]
    return carved
