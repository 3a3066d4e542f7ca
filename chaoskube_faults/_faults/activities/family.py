"""Describes all that is particular to one family. Nothing else in the project knows a family by its name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from chaoskube_faults._faults.lifecycle.run import TriggerKind
from chaoskube_faults._inputs.toolkit import PACKAGE, Values
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.permissions import Needs
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.rules import Rules

from .activity import Activity, activities_of, activity_behind
from .context import Context

SELECTS_NOTHING = "chaoskube-faults/selects-nothing"
IMAGE_PROOF = "whether the nodes can run the mitmproxy image that injects faults"
ADMISSION_PROOF = f"{IMAGE_PROOF}, and whether the API server can call a webhook in a pod"


@dataclass(frozen=True)
class DoctorCheck:
    """This tells `doctor` how to try a family: with one of its faults, and arguments that harm nothing."""

    fault: Callable[..., Any]
    arguments: Callable[[Context, str], Values]
    proves: str | None  # what only a live try can show. None if no try is harmless.
    shows_notes: bool = False  # the plan's notes say something about the cluster
    optional: bool = False  # `doctor` fails for it only if it is asked for by name

    @property
    def activity(self) -> Activity:
        return activity_behind(self.fault)


@dataclass(frozen=True)
class Capability:
    """`rbac` and `doctor` take this by name. It is a family, or a fault that needs more rights than its family."""

    name: str
    needs: Needs
    doctor_check: DoctorCheck | None
    is_apart: bool = False


@dataclass(frozen=True, kw_only=True)
class FailedWorkload:
    """This describes a workload that failed a probe, so that a family can give advice on it."""

    workload: Workload
    symptom: Symptom
    floor: int
    lowest: int  # of its Ready pods
    lost_pods: bool
    triggers: set[TriggerKind]  # those of ours that acted on it
    lost_nodes: list[str]  # that a fault drained or silenced
    rules: list[Rules]  # of the run's faults
    every_pod_hit: bool = False  # by a fault that more replicas would meet just the same
    logs_are_gone: bool = False  # a fault's undo has replaced its pods

    @property
    def title(self) -> str:
        return self.workload.title


@dataclass(frozen=True)
class Family:
    name: str
    doctor_check: DoctorCheck | None = None
    apart: Sequence[DoctorCheck] = ()  # faults that write across the cluster, so that the family's role leaves them out
    guards: Sequence[str] = ()
    advise: Callable[[FailedWorkload], Iterable[str]] = (
        lambda case: ()
    )  # from the workload's own spec, naming the field
    advice: Mapping[Symptom, str] = field(default_factory=dict)  # by symptom, for where no family has that
    for_every_role: Sequence[Callable[..., Any]] = ()  # activities that experiments of any family use

    @cached_property
    def modules(self) -> list[str]:
        """List the family's public modules, by their names under the package."""
        return [name for name in (f"{self.name}.actions", f"{self.name}.probes") if find_spec(f"{PACKAGE}.{name}")]

    @property
    def activities(self) -> list[Activity]:
        return [activity for module in self.modules for activity in activities_of(module).values()]

    @property
    def faults(self) -> list[Activity]:
        return [activity for activity in self.activities if activity.kind == "fault"]

    @property
    def capabilities(self) -> list[Capability]:
        apart = [Capability(found.activity.name, found.activity.needs, found, is_apart=True) for found in self.apart]
        rest = [found for found in self.activities if all(found.name != other.name for other in apart)]
        if not any(activity.kind == "fault" for activity in rest):
            return apart
        return [
            Capability(self.name, frozenset(need for found in rest for need in found.needs), self.doctor_check),
            *apart,
        ]
