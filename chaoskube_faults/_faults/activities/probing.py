"""Holds the outcome of a probe, and the waits that probes share."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Api, Json, Query, View, units
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import Selection, event_query, selection_name, selection_queries
from chaoskube_shared import spans
from chaoskube_shared.spans import Span


@dataclass(frozen=True)
class Outage:
    """This is an outage that a probe failed on. It may go on after the probe has answered."""

    sign: str  # says that there is one, with no figure that could still change
    as_reported: Callable[[], "ProbeOutcome | None"]  # the probe's outcome, with the figures of the run's reports
    began_in_method: bool = False  # the probe saw that all was well before it


@dataclass(frozen=True)
class ProbeOutcome:
    ok: bool
    message: str
    measured: float | None = None
    limit: float | None = None
    unit: str = "s"
    symptom: Symptom | None = None  # reports know a mitigation for each
    final: bool = True  # False while waiting may still change the answer
    details: Values = field(default_factory=dict)
    answer: str | None = None  # what the probe returns, if not `ok`
    outage: Outage | None = None


def nothing_to_check(why: str) -> ProbeOutcome:
    """Return the outcome of a probe that found no object to judge. That is never a pass."""
    return ProbeOutcome(False, why, symptom=Symptom.NOTHING_MATCHES, final=False)


def nothing_matches(what: str) -> ProbeOutcome:
    return nothing_to_check(
        f"nothing matches {what} in the cluster. Check the names and selectors in the probe's arguments"
    )


def over_limit(seconds: float, limit: float) -> str:
    """Return the words that follow a measured time, if that time is why the probe fails."""
    return f", and the probe allows {units.format_seconds(limit)}" if seconds > limit else ""


def unseen(
    what: str, blind: list[Span], because: str = "the API server could not be reached, or a watch on it broke off"
) -> FaultError:
    """Return the error of a probe that could not see all of the time. It makes the run inconclusive."""
    return FaultError(
        f"{what} could not be observed for {units.format_seconds(spans.total(blind))}, so a failure in that time "
        f"would have been missed: {because}. Run the experiment again."
    )


def settle(
    api: Api,
    queries: Sequence[Query],
    judge: Callable[[list[list[Json]]], ProbeOutcome],
    within: float,
    hold_for: float = 0,
) -> ProbeOutcome:
    """Watch until `judge` is sure, for at most `within`. A good answer must then last for `hold_for`."""
    with View(api, *queries, vigilant=bool(hold_for)) as view:
        for lists in view.states(within):
            if (finding := judge(lists)).final:
                break
        if finding.ok and hold_for:
            began = time.time()
            later = (judge(lists) for lists in view.every_state(hold_for))
            finding = next((bad for bad in later if not bad.ok), finding)
            view.check_sight()
            if finding.ok and (blind := spans.since(began, view.blind_spans())):
                raise unseen("The objects that had to stay healthy", blind)
        if view.error:  # lists that stopped changing prove nothing
            raise view.error
    return finding


def settle_selection(
    api: Api, ns: str, selector: LabelSelector, judge: Callable[[Selection, list[Json]], ProbeOutcome], within: float
) -> ProbeOutcome:
    """Wait as `settle` does, for a judge of some pods, their controllers and the namespace's events."""

    def judge_lists(lists: list[list[Json]]) -> ProbeOutcome:
        selection = Selection.of(selector, lists[:-1])
        return judge(selection, lists[-1]) if selection else nothing_matches(selection_name(ns, selector))

    return settle(api, [*selection_queries(api, ns, selector), event_query(ns)], judge_lists, within)


class Stopwatch:
    def __init__(self, already: float = 0) -> None:
        self._began = time.monotonic() - already

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)
