"""An experiment that is being written for one workload."""

from collections.abc import Callable
from typing import Any, NamedTuple

from chaoskube_faults._faults.activities.activity import Activity, activity_behind
from chaoskube_faults._inputs.toolkit import PACKAGE, Document, Values
from chaoskube_faults._kube.model import Workload

NAMESPACE = "${namespace}"
WORKLOAD = {"ns": NAMESPACE, "workload": "${workload}"}
SELECTION = {"ns": NAMESPACE, "label_selector": "${selector}"}
CANARIES = {"ns": NAMESPACE, "label_selector": "app=chaoskube-canary"}
READY_LIMIT = "${ready_limit}"


class Step(NamedTuple):
    name: str
    activity: Activity
    arguments: Values
    must_hold: bool = False
    pause: str | None = None  # after it

    def written(self) -> Document:
        step = self.activity.as_step(self.name, **self.arguments) | ({"tolerance": True} if self.must_hold else {})
        return step | ({"pauses": {"after": self.pause}} if self.pause else {})


class Draft:
    def __init__(
        self, workload: Workload, *, canary: str | None = None, node: str | None = None, as_audited: bool = False
    ) -> None:
        """`node` runs a pod of it. With `as_audited`, the experiment has all that the audit replays."""
        self.workload = workload
        self.canary = canary
        self.node = node
        self.as_audited = as_audited
        self.notes: list[str] = []  # what its user should know
        self.hypothesis: list[Step] = []
        self.method: list[Step] = []
        self.values: Values = {
            "namespace": workload.ns,
            "workload": workload.title,
            "selector": str(workload.selector),
            "node_selector": "",
            "max_outage": "0s",
            "ready_limit": f"{workload.start_seconds}s",
        }

    @property
    def can_restart(self) -> bool:
        return not self.workload.why_it_cannot_restart()

    def variable(self, name: str, value: object) -> str:
        """Put a value in the experiment's configuration, and return the text that stands for it."""
        self.values[name] = value
        return f"${{{name}}}"

    def expect(self, name: str, probe: Callable[..., Any], /, **arguments: object) -> None:
        """Add a probe that must hold before the method and after it."""
        if (step := Step(name, activity_behind(probe), arguments, must_hold=True)) not in self.hypothesis:
            self.hypothesis.append(step)

    def do(self, name: str, function: Callable[..., Any], /, **arguments: object) -> None:
        """Add an action to the method, or a probe that only reports what it sees."""
        self.method.append(Step(name, activity_behind(function), arguments))

    def demand(self, name: str, probe: Callable[..., Any], /, **arguments: object) -> None:
        """Add a probe that must hold at this point of the method."""
        self.method.append(Step(name, activity_behind(probe), arguments, must_hold=True))

    def pause(self, seconds: str) -> None:
        """Have the method wait after its latest step."""
        self.method[-1] = self.method[-1]._replace(pause=seconds)

    def finish(self, title: str, description: str) -> Document:
        used = [value for step in self.hypothesis + self.method for value in (*step.arguments.values(), step.pause)]
        return {
            "title": title,
            "description": description,
            "configuration": {name: value for name, value in self.values.items() if f"${{{name}}}" in used},
            "controls": [{"name": "chaoskube", "provider": {"type": "python", "module": f"{PACKAGE}.control"}}],
            "steady-state-hypothesis": {
                "title": "Its users notice nothing",
                "probes": [step.written() for step in self.hypothesis],
            },
            "method": [step.written() for step in self.method],
        }
