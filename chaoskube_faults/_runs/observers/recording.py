"""Starts all that watches a run, and adds what it saw to the run's result."""

import time
from contextlib import ExitStack
from typing import NamedTuple

from chaoskube_faults._faults.activities.final_figures import FinalFigures
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.steering.steering_log import LogEntry
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._runs.game_days.debrief import debrief_of
from chaoskube_faults._runs.game_days.team import TeamChanges
from chaoskube_faults._runs.result import Result, Timeline
from chaoskube_faults._runs.steps import ExperimentStep
from chaoskube_faults._runs.verdicts.remarks import on_stand_ins

from .observation import Observation
from .timeline import TimelineRecorder


class Recorded(NamedTuple):
    """This is what had been seen just before the run's own objects were removed."""

    availability: list[Availability]
    disturbances: list[str]
    timeline: Timeline | None
    until: float
    team_changes: list[LogEntry]


class Recording:
    def __init__(self, run: Run, configuration: Values) -> None:
        self._run = run
        self._configuration = configuration
        self._watches = ExitStack()
        self._team: TeamChanges | None = None
        self.observation = Observation(run, [], configuration)
        self.timeline: TimelineRecorder | None = None

    def start(self, api: Cluster, steps: list[ExperimentStep], *, is_attended: bool) -> None:
        namespaces = self._run.progress.namespaces
        self.timeline = self._watches.enter_context(TimelineRecorder(api, namespaces))
        self.observation = Observation(self._run, steps, self._configuration)
        self.observation.begin()
        if is_attended or any(step.activity.get("pauses") for step in steps):
            self._team = self._watches.enter_context(TeamChanges(api, namespaces))

    def close(self) -> None:
        self._watches.close()

    @property
    def cordoned(self) -> dict[str, bool]:
        """Return each node that was cordoned during the run, and whether it still is."""
        return self.timeline.cordoned if self.timeline else {}

    def so_far(self, journal: Document) -> Recorded:
        availability = self.observation.availability()
        if figures := self._run.observers.find(FinalFigures, None):
            figures.fill_in()
        return Recorded(
            availability=availability,
            disturbances=self.observation.disturbances(),
            timeline=self.timeline.timeline() if self.timeline else None,
            until=time.time(),
            team_changes=list(self._team.entries(journal, self._run.faults)) if self._team else [],
        )

    def add_to(self, result: Result, recorded: Recorded, *, is_attended: bool) -> None:
        """Complete a result that has its verdict, with the debrief, the advice and the remarks on a pass."""
        result["availability"] = recorded.availability
        result["changes"] = [change.text for change in self._run.changes]
        result["left_cordoned"] = sorted(node for node, still in self.cordoned.items() if still)
        if self.timeline and self.timeline.stand_ins:
            result["stand_ins"] = sorted(self.timeline.stand_ins)
            for usual in {f.plan.if_no_hits for f in self._run.faults if f.plan.needs_calls and not f.result["hits"]}:
                reason = on_stand_ins(usual, beside_real_images=self.timeline.saw_real_images)
                result["cause"] = result["cause"].replace(usual, reason)
        entries = [*self._run.steering_log.entries, *recorded.team_changes]
        if is_attended or any(entry["kind"] != "adjustment" or "by" in entry for entry in entries):
            unwatched = list(self._team.unwatched) if self._team else []
            result["debrief"] = debrief_of(result, entries, unwatched, recorded.until)
        if result["verdict"] == "deviated":
            result["advice"] = self.observation.advice(result["probes"], recorded.team_changes)
        elif result["verdict"] == "held":
            remarks = dict.fromkeys(self.observation.remarks(result["probes"], recorded.availability))
            result["cause"] = " ".join([result["cause"], *remarks])
