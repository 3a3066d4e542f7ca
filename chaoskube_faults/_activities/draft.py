"""An experiment that is being written for one workload. Every one judges that the workload stays available."""

from chaoskube_faults._cluster import Json, limits, objects
from chaoskube_faults._cluster.workloads import template_of, wanted_replicas
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import PACKAGE, Document, Values, activity

WORKLOAD = {"ns": "${namespace}", "workload": "${workload}"}
SELECTION = {"ns": "${namespace}", "label_selector": "${selector}"}


class Draft:
    def __init__(self, workload: Json, *, may_evict: bool, canary: str | None = None) -> None:
        self.workload = workload
        self.ns: str = workload["metadata"]["namespace"]
        self.title = objects.title_of(workload)
        self.pod_spec: Json = template_of(workload)["spec"]
        self.canary = canary
        self.notes: list[str] = []
        self.values: Values = {
            "namespace": self.ns,
            "workload": self.title,
            "selector": str(LabelSelector.parse(workload["spec"]["selector"])),
            "node_selector": "",
            "max_outage": "0s",
            "ready_limit": f"{limits.start_seconds(workload)}s",
        }
        self._may_evict = may_evict
        self._hypothesis: list[Document] = []
        self._method: list[Document] = []
        limit = {"max_outage": "${max_outage}", "within": "${ready_limit}"}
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

    def roll_out(self, name: str = "start a rolling update", /, **arguments: object) -> None:
        """A workload that cannot roll out has a pod replaced instead."""
        if self.can_roll:
            self.do(name, "workload.actions.roll_out", **WORKLOAD, **arguments)
        else:
            self._evict()

    def replace_a_pod(self, **if_rolled_out: object) -> None:
        """Where its budget forbids every eviction, only a rollout replaces a pod."""
        if self._may_evict or not self.can_roll:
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
        self.values["pods"] = 1
        self.do("evict a pod", "workload.actions.evict_pods", **WORKLOAD, count="${pods}")
