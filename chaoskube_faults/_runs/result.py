"""Defines what a run showed, as journals and result.json store it. docs/formats.md describes each field."""

from typing import Literal, NotRequired, TypedDict

from chaoskube_faults._faults.lifecycle.fault import FaultResult
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.steering.steering_log import LogEntry
from chaoskube_faults._inputs.toolkit import Values

type ProbeSection = Literal["before", "method", "during", "after"]


class ProbeResult(TypedDict):
    section: ProbeSection
    name: str
    at: float | None
    ended: NotRequired[float | None]
    met: bool | None  # None if it has no tolerance
    crashed: bool
    message: str
    ok: bool | None
    measured: float | None
    limit: float | None
    unit: str | None
    symptom: str | None
    details: Values | None


class Recovery(TypedDict):
    ok: bool
    message: str
    measured: float | None
    limit: float | None


class ClusterName(TypedDict):
    name: str
    version: str


Phase = TypedDict("Phase", {"from": float, "to": float, "phase": str})


class LaneWarning(TypedDict):
    at: float
    reason: str
    message: str


class LaneResult(TypedDict):
    kind: str
    name: str
    node: str | None
    phases: list[Phase]
    warnings: list[LaneWarning]


class Timeline(TypedDict):
    began: float
    ended: float
    lanes: list[LaneResult]
    omitted: int


class StepResult(TypedDict):
    name: str
    at: float


class Act(TypedDict):
    name: str
    began: float
    ended: float
    # Seconds from its beginning.
    noticed: float | None
    diagnosed: float | None
    fixed: float | None
    recovered: float | None  # when the last outage that began in it was over
    had_outage: bool
    recovered_only_after: NotRequired[str]  # why its fault ended, if the outage lasted until then


class Debrief(TypedDict):
    utc_offset: int  # of the runner's clock, in seconds
    acts: list[Act]
    logbook: list[LogEntry]
    unwatched: list[str]  # the kinds whose changes the runner was not allowed to see


type VerdictName = Literal["held", "deviated", "refused", "inconclusive", "unclean"]


class Result(TypedDict):
    version: int
    title: str
    verdict: VerdictName
    cause: str
    symptom: str | None
    exit_code: int
    expected: str | None
    started: float
    ended: float
    faults: list[FaultResult]
    probes: list[ProbeResult]
    residue: list[str] | None  # None if cleanup was not verified
    interrupted: bool
    recovery: Recovery | None
    run: str | None
    cluster: ClusterName | None
    timeline: Timeline | None
    # Release 0.1 wrote none of these.
    availability: NotRequired[list[Availability]]
    changes: NotRequired[list[str]]
    advice: NotRequired[list[str]]
    steps: NotRequired[list[StepResult]]
    left_cordoned: NotRequired[list[str]]
    touched: NotRequired[bool]  # false only if it was refused before it began
    stand_ins: NotRequired[list[str]]
    debrief: NotRequired[Debrief]


class LimitAttempt(TypedDict):
    value: str
    number: float
    verdict: str


class Bracket(TypedDict):
    holds: str
    breaks: str


class Limit(TypedDict):
    """This is what `find-limit` found."""

    holds: str | None
    breaks: str | None
    so_far: Bracket | None  # where a search that could not finish had got to
    variable: str
    message: str
    exit_code: int
    required: str | None
    logarithmic: bool
    trials: list[LimitAttempt]


class Results(TypedDict):
    version: int
    verdict: str
    exit_code: int
    limit: Limit | None
    experiments: list[Result]
