"""Sums up what the run's observers saw of the experiment's workloads, and gathers the advice that follows."""

from collections.abc import Iterator
from contextlib import suppress

from chaoskube_faults._families import FAMILIES
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.observers.readiness import ReadinessObserver
from chaoskube_faults._faults.steering.steering_log import LogEntry
from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, log, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.owners import Spelling
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import pod_query
from chaoskube_faults._runs.result import ProbeResult
from chaoskube_faults._runs.steps import ExperimentStep
from chaoskube_faults._runs.verdicts import remarks
from chaoskube_shared.lines import ON_TIME

_ADVISED_WORKLOADS = 5
_DRAINED_NAMESPACES = 20
_GLANCE_SECONDS = 0.2  # its view of the pods and ours may be this far apart


class Observation:
    def __init__(self, run: Run, steps: list[ExperimentStep], configuration: Values) -> None:
        self._run = run
        self._all_steps = steps
        self._steps = [step for step in steps if step.ns]
        self._configuration = configuration
        self._observers: dict[str, ReadinessObserver] = {}
        self._subjects: dict[str, list[Workload]] = {}  # by the step's name

    def begin(self) -> None:
        for step in self._all_steps:
            for ns in sorted(self._namespaces_of(step) - self._observers.keys()):
                try:
                    self._observers[ns] = self._context(step).readiness(ns)
                except (ApiError, Refused) as error:
                    log.warning(
                        "The report will not show whether the workloads in namespace %s stayed available, because "
                        "their pods cannot be watched: %s",
                        ns,
                        error,
                    )

    def _namespaces_of(self, step: ExperimentStep) -> set[str]:
        """Return the namespaces that a step may disturb. A drain or a node's fault that names none may disturb any."""
        found = set()
        if (step.definition.on_a_node and not step.ns) if step.definition else step.drains:
            with suppress(ApiError, Refused):
                pods = pod_query(None, EVERYTHING).list(self._context(step).api)
                found = {pod["metadata"]["namespace"] for pod in pods if objects.is_replaceable(pod)}
        ordinary = sorted(ns for ns in found if not guards.is_system(ns) and not ns.startswith(objects.MANAGER))
        return {*ordinary[:_DRAINED_NAMESPACES], *filter(None, [step.ns])}

    def start_watches(self) -> None:
        """Start the observers of the probes that no first check of the hypothesis has called yet."""
        for step in self._all_steps:
            if step.definition and step.definition.observe:
                step.definition.observe(self._context(step), step.arguments)
            if step.definition and step.definition.watch:
                with suppress(Missing):  # the method may create it
                    step.definition.watch(self._context(step), step.arguments).start()

    def availability(self) -> list[Availability]:
        """Return how each workload and Service fared, the worst first."""
        for step in self._steps:
            if observer := self._observers.get(step.ns or ""):
                self._subjects[step.name] = self._subjects_of(step, observer)
                observer.named.update(one.title for one in self._subjects[step.name])
        entries = [entry for observer in self._run.observers for entry in observer.report(self._run.clock.method_began)]
        return sorted(
            entries, key=lambda entry: (not entry["outages"], "requests" not in entry, -entry["outage_seconds"])
        )

    def disturbances(self) -> list[str]:
        """Say what happened to workloads during the method, whoever did it."""
        began = self._run.clock.method_began or float("inf")
        return [
            f"{title} in {ns} lost {counted(count, 'Ready pod')}"
            for ns, observer in self._observers.items()
            for title, track in observer.tracks.copy().items()
            if (count := sum(at >= began for at in track.stops))
        ]

    def remarks(self, probes: list[ProbeResult], availability: list[Availability]) -> Iterator[str]:
        """Yield what a reader must know before trusting a pass. Call it after `availability`."""
        judging = {probe["name"] for probe in probes if probe["met"] is not None}
        probed = [workload for name in judging for workload in self._subjects.get(name, ())]
        for fault in self._run.faults:
            yield from remarks.on_hits(fault.result["action"], fault.hit_on, probed)
            if fault.end_reason == ON_TIME:
                yield from remarks.on_expiry(fault.result, availability)
            if (changed := [made for made in fault.result.get("adjustments", ()) if made["was"]]) and (
                changed[-1]["hits"] == fault.result["hits"]
            ):
                yield (
                    f"The fault {fault.result['action']} did not take effect again after it was last adjusted, so its "
                    "last setting was not tested."
                )
        if skipped := [f'"{entry["text"]}"' for entry in self._run.steering_log.of("skip")]:
            yield f"The person who ran the experiment skipped these steps: {listed(skipped, 5)}."
        foreign = {step.name: step for step in self._steps if step.uses_kubernetes and not step.definition}
        for probe in probes:
            if probe["met"] and probe["section"] != "before" and (step := foreign.get(probe["name"])):
                yield from self._without_pods(step, probe["ended"] or 0)

    def _without_pods(self, step: ExperimentStep, at: float) -> Iterator[str]:
        """Remark on a probe of chaostoolkit-kubernetes that passed only because there was no pod to look at."""
        observer = self._observers.get(step.ns or "")
        for title in (one.title for one in self._subjects.get(step.name, ())):
            if (
                observer
                and (track := observer.tracks.get(title))
                and not track.had_pods(at - _GLANCE_SECONDS, at + _GLANCE_SECONDS)
            ):
                yield f'The probe "{step.name}" passed while {title} had no Ready pod, so its pass says nothing.'

    def advice(self, probes: list[ProbeResult], changes: list[LogEntry]) -> list[str]:
        """Return advice for the workloads that failed and that nobody has changed since.

        Call it after `availability`.
        """
        triggers = [entry["trigger"] for entry in changes if "trigger" in entry]
        changed = {(found["ns"], found["workload"]) for found in triggers if found["kind"] == "rollout"}
        cases = [case for probe in probes if probe["met"] is False for case in self._cases(probe)]
        cases = [case for case in cases if (case.workload.ns, case.title) not in changed]
        lines = (line for case in cases for family in FAMILIES.values() for line in family.advise(case))
        return list(dict.fromkeys(lines))

    def _cases(self, probe: ProbeResult) -> Iterator[FailedWorkload]:
        if probe["section"] == "before":
            return
        for workload in self._subjects.get(probe["name"], [])[:_ADVISED_WORKLOADS]:
            ns, title = workload.ns, workload.title
            observer = self._observers[ns]
            every_pod_hit = any((ns, title) in fault.mechanism.hits_every_pod_of for fault in self._run.faults)
            # A pod that merely stays unready has no symptom, but a fault on that very workload still has advice.
            symptom = probe["symptom"] or (Symptom.BELOW_FLOOR if every_pod_hit else None)
            if symptom and (track := observer.tracks.get(title)):
                yield FailedWorkload(
                    workload=workload,
                    symptom=Symptom(symptom),
                    floor=(probe["details"] or {}).get("floor") or track.points[-1]["floor"],
                    lowest=track.lowest(self._run.clock.method_began),
                    lost_pods=bool(track.stops),
                    triggers={
                        change.trigger for change in self._run.changes if (change.ns, change.title) == (ns, title)
                    },
                    lost_nodes=[node for fault in self._run.faults for node in fault.mechanism.avoids],
                    rules=[fault.mechanism.rules for fault in self._run.faults],
                    every_pod_hit=every_pod_hit,
                    logs_are_gone=any(
                        fault.mechanism.undo_replaces_pods
                        and fault.mechanism.target_ns == ns
                        and title in fault.plan.targets
                        for fault in self._run.faults
                    ),
                )

    def _subjects_of(self, step: ExperimentStep, observer: ReadinessObserver) -> list[Workload]:
        workloads = observer.workloads
        with suppress(ApiError, Refused, ValueError):  # another extension's selector may be anything
            if step.definition and step.definition.subjects:
                return step.definition.subjects(self._context(step), step.arguments)
            name = step.arguments.get("workload" if step.definition else "name")
            if isinstance(name, str):
                return [one for one in workloads if Spelling.parse(name).fits(one.title)]
            if "label_selector" in step.arguments:
                selector = LabelSelector.parse(step.arguments["label_selector"])
                return [one for one in workloads if selector.matches(one.pod.labels)]
        return []

    def _context(self, step: ExperimentStep) -> Context:
        return Context(self._configuration, step.secrets)
