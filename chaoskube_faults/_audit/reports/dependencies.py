"""Lays out the drawing of who depends on whom: callers on the left, and what they need on the right."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from chaoskube_faults._audit.findings import Audit, Finding, breaks, environment_of, key_of

_MOST_BOXES = 80
_LETTER, _PADDING, _GAP, _ROW, _LANE = 7.3, 20, 56, 40, 14  # pixels

type _Slot = tuple[str, int]  # a workload's box in its own column, or the lane of the lines to it in an earlier one


class Box(NamedTuple):
    label: str
    state: str  # fails, affected or neither
    x: float
    y: float  # of its middle
    width: float


class Arrow(NamedTuple):
    path: str
    title: str
    carries_a_failure: bool


class Drawing(NamedTuple):
    environment: str
    workloads: int
    boxes: list[Box]  # empty if there would be too many
    lines: list[Arrow]
    width: float
    height: float


def drawings_of(audit: Audit) -> Iterator[Drawing]:
    by_environment = defaultdict(list)
    for finding in audit["findings"]:
        by_environment[environment_of(finding)].append(finding)
    for environment, findings in by_environment.items():
        calls = {(key_of(one)[0], name) for one in findings for name in _in_full(one, one.get("needs", []))}
        if len(names := {name for call in calls for name in call}) > _MOST_BOXES:
            yield Drawing(environment, len(names), [], [], 0, 0)
        elif calls:
            yield _drawn(environment, sorted(calls), _states(findings))


def _in_full(finding: Finding, names: list[str]) -> list[str]:
    return [name if name.count("/") > 1 else f"{finding['namespace']}/{name}" for name in names]


def _states(findings: list[Finding]) -> dict[str, str]:
    failing = [finding for finding in findings if breaks(finding) and finding.get("affects")]
    affected = {name: "affected" for finding in failing for name in _in_full(finding, finding["affects"])}
    return affected | {key_of(finding)[0]: "fails" for finding in failing}


def _columns_of(calls: list[tuple[str, str]]) -> dict[str, int]:
    """Put each workload after its callers. In a circle, the one with the fewest callers and the most calls is first."""
    callers: dict[str, set[str]] = {name: set() for call in calls for name in call}
    for caller, needed in calls:
        callers[needed].add(caller)
    columns: dict[str, int] = {}
    while left := {name: len(found - columns.keys()) for name, found in callers.items() if name not in columns}:
        name = min(left, key=lambda one: (left[one], -sum(one in callers[other] for other in left)))
        linked = (other for other in columns if other in callers[name] or name in callers[other])
        columns[name] = max((columns[other] + 1 for other in linked), default=0)
    return columns


def _drawn(environment: str, calls: list[tuple[str, str]], states: dict[str, str]) -> Drawing:
    columns = _columns_of(calls)
    has_one_namespace = len({name.partition("/")[0] for name in columns}) == 1
    labels = {name: name.partition("/")[2] if has_one_namespace else name for name in columns}
    ways = {call: _way(call, columns) for call in calls}
    before: dict[_Slot, list[_Slot]] = {slot: [] for slot in columns.items()}
    for earlier, later in (pair for way in ways.values() for pair in pairwise(way)):
        before.setdefault(later, []).append(earlier)
    middles: dict[_Slot, float] = {}
    edges, height = [(0.0, -_GAP + 1.0)], 0.0
    for column in range(max(columns.values()) + 1):
        wanted = {slot: fmean([middles[one] for one in before[slot]] or [0]) for slot in before if slot[1] == column}
        sizes = {slot: _ROW if columns[slot[0]] == column else _LANE for slot in wanted}
        y = max(fmean(wanted.values()) - sum(sizes.values()) / 2, 0)
        for slot in sorted(wanted, key=wanted.__getitem__):
            middles[slot], y = round(y + sizes[slot] / 2), y + sizes[slot]
        letters = max(len(labels[name]) for name in columns if columns[name] == column)
        edges.append((edges[-1][1] + _GAP, edges[-1][1] + _GAP + round(letters * _LETTER) + _PADDING))
        height = max(height, y)
    del edges[0]
    boxes = [
        Box(labels[name], states.get(name, "neither"), edges[at][0], middles[name, at], edges[at][1] - edges[at][0])
        for name, at in columns.items()
    ]
    lines = []
    for (caller, needed), way in ways.items():
        points = [(x, middles[slot]) for slot in way for x in edges[slot[1]]][1:-1]
        path = _path(points if columns[caller] < columns[needed] else points[::-1])
        lines.append(Arrow(path, f"{labels[caller]} needs {labels[needed]}", needed in states))
    return Drawing(environment, len(boxes), boxes, lines, edges[-1][1] + 1, round(height))


def _way(call: tuple[str, str], columns: dict[str, int]) -> list[_Slot]:
    left, right = sorted(call, key=columns.__getitem__)
    return [(left, columns[left]), *((right, column) for column in range(columns[left] + 1, columns[right] + 1))]


def _path(points: list[tuple[float, float]]) -> str:
    curves = (
        f"C{(x + to_x) / 2:g} {y:g} {(x + to_x) / 2:g} {to_y:g} {to_x:g} {to_y:g}"
        for (x, y), (to_x, to_y) in pairwise(points)
    )
    return f"M{points[0][0]:g} {points[0][1]:g}{''.join(curves)}"
