"""An experiment that is being written for one workload. Every one judges that the workload stays available."""

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import PACKAGE, Document, Values, activity
from chaoskube_faults._kube import limits
from chaoskube_faults._kube.workloads import wanted_replicas

from .subject import Subject

WORKLOAD = {"ns": "${namespace}", "workload": "${workload}"}
SELECTION = {"ns": "${namespace}", "label_selector": "${selector}"}


class Draft:
    def __init__(
        self, subject: Subject, *, canary: str | None = None, node: str | None = None, is_for_a_finding: bool = False
    ) -> None:
        """`node` is one that runs a pod of it. An experiment for a finding must show what the audit saw."""
        self.subject, self.workload, self.pod_spec = subject, subject.workload, subject.pod_spec
        self.ns, self.title = subject.ns, subject.title
        self.canary = canary
        self.is_for_a_finding = is_for_a_finding
        self._node = node
        workload = self.workload
        self.notes: list[str] = []
        self.values: Values = {
            "namespace": self.ns,
            "workload": self.title,
            "selector": str(LabelSelector.parse(subject.labels if subject.is_job else workload["spec"]["selector"])),
            "node_selector": "",
            "max_outage": "0s",
            "ready_limit": f"{limits.start_seconds(workload)}s",
        }
        self._hypothesis: list[Document] = []
        self._method: list[Document] = []
        limit = {"max_outage": "${max_outage}", "within": "${ready_limit}"}
        if not subject.is_job:
            self.expect("it stays available", "workload.probes.stays_available", **WORKLOAD, **limit)

    @property
    def can_roll(self) -> bool:
        kind = self.workload["kind"]
        return kind in ("Deployment", "StatefulSet", "DaemonSet") and limits.strategy_of(self.workload) != "OnDelete"

    def expect(self, name: str, path: str, /, **arguments: object) -> None:
        """Before the method and after it."""
        self._hypothesis.append(activity(name, path, **arguments) | {"tolerance": True})

    def do(self, name: str, path: str, /, **arguments: object) -> None:
        """An action, or a probe that only reports what it sees."""
        self._method.append(activity(name, path, **arguments))

    def demand(self, name: str, path: str, /, **arguments: object) -> None:
        """At this point of the method."""
        self._method.append(activity(name, path, **arguments) | {"tolerance": True})

    def demand_new_pods(self, name: str, limit: str) -> None:
        if self.subject.is_job:
            self.demand(name, "workload.probes.job_starts_within", **WORKLOAD, limit=limit)
        else:
            self.demand(name, "workload.probes.pods_ready", **SELECTION, within=limit)

    def move_a_pod(self, **arguments: object) -> None:
        self.values["node"] = self._node or ""
        if not self._node:
            self.notes.append(f"Name a node that runs a pod of {self.title}, with --var node=NAME.")
        self.do("drain its pods from a node", "node.actions.drain_node", name="${node}", **SELECTION, **arguments)

    def roll_out(self, name: str = "start a rolling update", /, **arguments: object) -> None:
        """A workload that cannot roll out has a pod replaced instead."""
        if self.can_roll:
            self.do(name, "workload.actions.roll_out", **WORKLOAD, **arguments)
        else:
            self._evict()

    def replace_a_pod(self, **if_rolled_out: object) -> None:
        """Where its budget forbids every eviction, only a rollout replaces a pod."""
        if self.subject.may_be_evicted or not self.can_roll:
            self._evict()
        else:
            self.notes.append(f"A budget allows no eviction of {self.title}, which would block a drain.")
            self.roll_out(**if_rolled_out)

    def finish(self, incident: str, description: str) -> Document:
        self.expect("the nodes are healthy", "node.probes.nodes_healthy")
        if not wanted_replicas(self.workload):
            self.notes.append(f"{self.title} wants no pod. Scale it up before a run.")
        steps = str([self._hypothesis, self._method])
        return {
            "title": f"{self.title} in {self.ns} withstands the {incident} incident",
            "description": description,
            "configuration": {key: value for key, value in self.values.items() if f"${{{key}}}" in steps},
            "controls": [{"name": "chaoskube", "provider": {"type": "python", "module": f"{PACKAGE}.control"}}],
            "steady-state-hypothesis": {"title": "Its users notice nothing", "probes": self._hypothesis},
            "method": self._method,
        }

    def _evict(self) -> None:
        if self.subject.is_job:
            self.notes.append(f"The experiment starts {self.title} out of turn, and it then does its real work.")
            self.do("start it now", "workload.actions.start_job", **WORKLOAD)
            return
        self.values["pods"] = 1
        self.do("evict a pod", "workload.actions.evict_pods", **WORKLOAD, count="${pods}")
