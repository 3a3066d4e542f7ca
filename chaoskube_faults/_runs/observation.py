"""What the run's observers saw of the experiment's workloads, and the advice that follows from their own specs."""

from collections.abc import Iterator
from contextlib import suppress

from chaoskube_faults._activities.activity import start_watch
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.family import Case
from chaoskube_faults._activities.findings import counted
from chaoskube_faults._cluster import ApiError, Json, log, objects
from chaoskube_faults._cluster.owners import Spelling
from chaoskube_faults._cluster.workloads import template_of
from chaoskube_faults._families import FAMILIES
from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._lifecycle.observer import Availability
from chaoskube_faults._lifecycle.run import Run
from chaoskube_faults._observers.readiness import ReadinessObserver

from .result import ProbeResult
from .steps import Step

_ADVISED_WORKLOADS = 5


class Observation:
    def __init__(self, run: Run, steps: list[Step], configuration: Values) -> None:
        self._run = run
        self._steps = [step for step in steps if step.ns]
        self._configuration = configuration
        self._observers: dict[str, ReadinessObserver] = {}
        self._subjects: dict[str, list[Json]] = {}  # by the step's name

    def begin(self) -> None:
        for step in self._steps:
            if step.ns and step.ns not in self._observers:
                try:
                    self._observers[step.ns] = self._context(step).readiness(step.ns)
                except (ApiError, Refused) as error:
                    log.warning("The availability of workloads in %s is not recorded: %s", step.ns, error)

    def start_watches(self) -> None:
        """Of probes that no first hypothesis has called yet."""
        for step in self._steps:
            if step.definition and step.definition.watch:
                with suppress(Missing):  # the method may create it
                    ctx = self._context(step)
                    start_watch(ctx, step.definition.watch(ctx, step.arguments))

    def availability(self) -> list[Availability]:
        """The worst first."""
        for step in self._steps:
            if observer := self._observers.get(step.ns or ""):
                self._subjects[step.name] = self._subjects_of(step, observer)
                observer.named.update(map(objects.title_of, self._subjects[step.name]))
        observers = list(self._run.observers.values())
        entries = [entry for observer in observers for entry in observer.report(self._run.method_began)]
        return sorted(
            entries, key=lambda entry: (not entry["outages"], "requests" not in entry, -entry["outage_seconds"])
        )

    def disturbances(self) -> list[str]:
        """What happened to workloads during the method, whoever did it."""
        began = self._run.method_began or float("inf")
        return [
            f"{title} in {ns} lost {counted(count, 'Ready pod')}"
            for ns, observer in self._observers.items()
            for title, track in observer.tracks.copy().items()
            if (count := sum(at >= began for at in track.stops))
        ]

    def advice(self, probes: list[ProbeResult]) -> list[str]:
        """Call it after `availability`."""
        cases = (case for probe in probes if probe["met"] is False for case in self._cases(probe))
        lines = (line for case in cases for family in FAMILIES.values() for line in family.advise(case))
        return list(dict.fromkeys(lines))

    def _cases(self, probe: ProbeResult) -> Iterator[Case]:
        if probe["section"] == "before" or not probe["symptom"]:
            return
        for workload in self._subjects.get(probe["name"], [])[:_ADVISED_WORKLOADS]:
            ns, title = workload["metadata"]["namespace"], objects.title_of(workload)
            observer = self._observers[ns]
            if track := observer.tracks.get(title):
                yield Case(
                    workload=workload,
                    symptom=probe["symptom"],
                    floor=(probe["details"] or {}).get("floor") or track.points[-1]["floor"],
                    lowest=track.lowest(self._run.method_began),
                    lost_pods=bool(track.stops),
                    triggers={
                        change.trigger for change in self._run.changes if (change.ns, change.title) == (ns, title)
                    },
                    rules=[fault.mechanism.rules for fault in self._run.faults],
                )

    def _subjects_of(self, step: Step, observer: ReadinessObserver) -> list[Json]:
        workloads = observer.workloads.copy()
        with suppress(ApiError, Refused, ValueError):  # another extension's selector may be anything
            if step.definition and step.definition.subjects:
                return step.definition.subjects(self._context(step), step.arguments)
            if isinstance(name := step.arguments.get("workload"), str):
                return [item for title, item in workloads.items() if Spelling.parse(name).fits(title)]
            if "label_selector" in step.arguments:
                selector = LabelSelector.parse(step.arguments["label_selector"])
                return [item for item in workloads.values() if selector.matches(objects.labels_of(template_of(item)))]
        return []

    def _context(self, step: Step) -> Context:
        return Context(self._configuration, step.secrets)
