"""All that is particular to one family. Nothing else in the project knows a family by its name."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from chaoskube_faults._cluster import Json
from chaoskube_faults._cluster.permissions import Needs
from chaoskube_faults._inputs.toolkit import Document, Values

from .activity import Activity, definition_of
from .context import Context

SELECTS_NOTHING = "chaoskube-faults/selects-nothing"
ADMISSION_PROOF = "the proxy image and the API server's route to pods"


@dataclass(frozen=True)
class Checkup:
    """How `doctor` tries a family: with one of its faults, and arguments for a namespace that harm nothing there."""

    fault: Callable[..., Any]
    arguments: Callable[[Context, str], Values]
    proves: str  # what only a live try can show
    shows_notes: bool = False  # the plan's notes say something about the cluster
    optional: bool = False  # `doctor` fails for it only if it is asked for by name


@dataclass
class Fitting:
    """An experiment on its way to one workload."""

    workload: Json
    experiment: Document
    values: Values
    canary: str | None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Incident:
    name: str  # also of the shipped experiment that it starts from
    fit: Callable[[Context, Fitting], None] = lambda ctx, fitting: None
    deletes_a_pod: bool = True


@dataclass(frozen=True)
class Family:
    name: str
    checkup: Checkup | None = None
    guards: Sequence[str] = ()
    incidents: Sequence[Incident] = ()
    advice: Mapping[str, str] = field(default_factory=dict)  # by symptom
    for_every_role: Sequence[Callable[..., Any]] = ()  # activities that experiments of any family use

    @cached_property
    def modules(self) -> list[str]:
        """Under the package."""
        return [name for name in (f"{self.name}.actions", f"{self.name}.probes") if find_spec(_qualified(name))]

    @property
    def activities(self) -> list[Activity]:
        return [activity for module in self.modules for activity in activities_of(module).values()]

    @property
    def faults(self) -> list[Activity]:
        return [activity for activity in self.activities if activity.kind == "fault"]

    @property
    def needs(self) -> Needs:
        return frozenset(need for activity in self.activities for need in activity.needs)


def activities_of(module: str) -> dict[str, Activity]:
    found = importlib.import_module(_qualified(module))
    return {name: definition for name in found.__all__ if (definition := definition_of(getattr(found, name)))}


def _qualified(module: str) -> str:
    return f"chaoskube_faults.{module}"
