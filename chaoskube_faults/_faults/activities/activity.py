"""Turns a function with typed arguments into a Chaos Toolkit activity.

The function takes a `Context` first. A `fault` returns its plan, a `probe` its finding, and an `action` the work
that it would do, so that all three can be checked before anything is touched.
"""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from chaoslib.exceptions import ActivityFailed
from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.lifecycle.fault import ActiveFault
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.proxy_pods.proxy_objects import TO_RUN_PROXIES
from chaoskube_faults._faults.records.writer import TO_KEEP_RECORDS
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import Overrides
from chaoskube_faults._inputs.toolkit import PACKAGE, Document, Values
from chaoskube_faults._inputs.values import validated
from chaoskube_faults._kube import ApiError, Json, units
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.permissions import Needs

from . import guards
from .adjusting import Adjuster, is_same_fault
from .context import Context
from .final_figures import FinalFigures
from .observer_plan import ObserverPlan
from .placement import place
from .probing import ProbeOutcome

TO_INJECT = TO_KEEP_RECORDS | TO_RUN_PROXIES | guards.TO_CHECK_GUARDS
_JSON_TYPES = {"integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


@dataclass(frozen=True, kw_only=True)
class Work:
    """This describes what an action that is no fault would do."""

    summary: str
    do: Callable[[], Values]
    targets: list[str] = field(default_factory=list)
    objections: list[Objection] = field(default_factory=list)
    creates: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    manifests: list[Json] = field(default_factory=list)  # later steps may name these objects


@dataclass(frozen=True)
class Activity:
    kind: Literal["fault", "action", "probe"]
    function: Callable[..., Any]
    needs: Needs
    lifts: bool = False  # it ends faults
    on_a_node: bool = False  # it may disturb any namespace
    find_workload: Callable[[Context, str, str], Workload] = Context.workload  # the one that a probe's `workload` names
    looks_back: bool = False  # it is a probe that judges all of the run so far
    # For a probe of the hypothesis. Each takes the context and the probe's arguments.
    forewarning: Callable[[Context, Values], str | None] | None = None  # what `plan` should say
    recovery: Callable[[Context, Values], ProbeOutcome] | None = None  # how its subject comes back after the faults
    watch: Callable[[Context, Values], ObserverPlan] | None = None  # what it needs running for the whole run
    observe: Callable[[Context, Values], object] | None = None  # the same, where that needs nothing in the cluster
    subjects: Callable[[Context, Values], list[Workload]] | None = None  # its workloads, unless an argument names them

    @property
    def name(self) -> str:
        return self.function.__name__

    def as_step(self, name: str, /, **arguments: object) -> Document:
        """Write a call of it as an experiment does, by its public module."""
        family = self.function.__module__.split(".")[1:-1]
        module = ".".join([PACKAGE, *family, "probes" if self.kind == "probe" else "actions"])
        provider = {"type": "python", "module": module, "func": self.name, "arguments": arguments}
        return {"type": "probe" if self.kind == "probe" else "action", "name": name, "provider": provider}

    @functools.cached_property
    def model(self) -> type[BaseModel]:
        fields: Values = {
            name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in list(inspect.signature(self.function).parameters.items())[1:]
        }
        if self.kind != "probe":
            fields["allow"] = (Overrides, [])
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    def arguments(self, given: Mapping[str, Any]) -> Values:
        """Check the given arguments.

        An optional one that is null or empty, as from an unset variable, gets its default.
        """
        optional = {name for name, info in self.model.model_fields.items() if not info.is_required()}
        present = {key: value for key, value in given.items() if key not in optional or value not in (None, "")}
        return dict(validated(self.model, present, self.name))

    def some_arguments(self, given: Mapping[str, Any]) -> Values:
        """Check only the given arguments, for a change to a fault that is in force."""
        fields: Values = {name: (info.annotation, info) for name, info in self.model.model_fields.items()}
        model = create_model(self.name, **{name: fields[name] for name in given})
        return dict(validated(model, given, self.name))

    def prepare(self, ctx: Context, arguments: Values) -> Plan | Work:
        """Work out what a fault or an action would do. This only reads from the cluster."""
        ctx.allowed = {*arguments["allow"], *ctx.settings.allow}
        prepared: Plan | Work = self.function(ctx, **{key: value for key, value in arguments.items() if key != "allow"})
        if isinstance(prepared, Plan):
            prepared.objections.extend(guards.of_duration(prepared.duration))
            prepared.notes.extend(place(ctx, prepared.mechanism))
        return prepared

    def perform(self, ctx: Context, arguments: Values) -> object:
        if self.kind == "probe" and ctx.run.passes_over(self.watch is not None):
            ctx.run.last.note = {"message": "the probe was skipped, because this is a dry run"}
            return True
        if self.kind == "probe":
            finding: ProbeOutcome = self.function(ctx, **arguments)
            self._note(ctx.run, finding)
            return finding.answer or finding.ok
        prepared = self.prepare(ctx, arguments)
        guards.enforce(prepared.objections, ctx.allowed)
        if isinstance(prepared, Plan) and (same := self._in_force_already(ctx, arguments, prepared)):
            assert same.adjuster
            differing = {key: value for key, value in arguments.items() if value != same.adjuster.arguments[key]}
            same.adjuster.adjust(differing | {"duration": arguments["duration"]}, by="")
            return same.result
        for note in prepared.notes:
            log.info("%s", note)
        if isinstance(prepared, Work):
            return prepared.do()
        fault = ctx.inject(self.name, prepared)
        fault.adjuster = Adjuster(fault, arguments, self.some_arguments, functools.partial(self._plan_anew, ctx))
        log.info("In force from now, for at most %s: %s", units.format_seconds(prepared.duration), prepared.summary)
        fault.proceed()
        return fault.result

    def _note(self, run: Run, finding: ProbeOutcome) -> None:
        """Log what a probe found, and keep it for the journal."""
        note = {key: getattr(finding, key) for key in ("ok", "message", "measured", "limit", "unit", "details")}
        note["symptom"] = finding.symptom and finding.symptom.value
        if self.looks_back:
            note["looks_back"] = True
        if finding.outage and finding.outage.began_in_method:
            note["held_before"] = True
        run.last.note, message = note, finding.message
        if finding.outage and run.controlled:
            FinalFigures.of(run).fill_in_later(note, finding.outage)
            message = f"{finding.outage.sign}. The figures follow when the run ends."
        (log.info if finding.ok else log.warning)("%s: %s", self.name, message)

    def _plan_anew(self, ctx: Context, arguments: Values, left: float) -> Plan:
        plan = self.prepare(ctx, arguments)
        assert isinstance(plan, Plan)
        # That guard is against a fault that is forgotten, so only the time from now counts.
        others = [objection for objection in plan.objections if objection.guard != "long-duration"]
        guards.enforce([*others, *guards.of_duration(left)], ctx.allowed)
        return plan

    def _in_force_already(self, ctx: Context, arguments: Values, plan: Plan) -> ActiveFault | None:
        """Return the run's fault that this one would repeat, if any.

        One that reserves nothing may be injected twice.
        """
        if not plan.exclusive and not ctx.run.progress.is_repeating:
            return None
        for fault in reversed(ctx.run.in_force()):
            adjuster = fault.adjuster if fault.result["action"] == self.name else None
            if adjuster and is_same_fault(adjuster.arguments, arguments):
                return fault
        return None


def definition_of(function: object) -> Activity | None:
    return getattr(function, "__activity__", None)


def activity_behind(function: Callable[..., Any]) -> Activity:
    found = definition_of(function)
    assert found, f"{function.__name__} is no activity"
    return found


def activities_of(module: str) -> dict[str, Activity]:
    """Return the activities of a module under the package, such as `workload.actions`, by name."""
    found = importlib.import_module(f"{PACKAGE}.{module}")
    return {name: definition for name in found.__all__ if (definition := definition_of(getattr(found, name)))}


def fault(needs: Needs, *, on_a_node: bool = False) -> Callable[[Callable[..., Plan]], Callable[..., Values]]:
    return lambda function: _expose(Activity("fault", function, needs | TO_INJECT, on_a_node=on_a_node))


def action(
    needs: Needs = frozenset(), *, lifts: bool = False
) -> Callable[[Callable[..., Work]], Callable[..., Values]]:
    return lambda function: _expose(Activity("action", function, needs, lifts))


def probe(needs: Needs, **hooks: Any) -> Callable[[Callable[..., ProbeOutcome]], Callable[..., bool]]:
    return lambda function: _expose(Activity("probe", function, needs, **hooks))


def _expose(activity: Activity) -> Callable[..., Any]:
    signature = _plain_signature(activity)

    @functools.wraps(activity.function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def call(*positional: Any, **named: Any) -> Any:
        given = dict(signature.bind_partial(*positional).arguments) | named
        configuration, secrets = given.pop("configuration", None), given.pop("secrets", None)
        try:
            arguments = activity.arguments(given)
            return activity.perform(Context(configuration, secrets), arguments)
        except (Refused, FaultError, ApiError) as error:
            Run.of(configuration).last.note = {"error": str(error), "refused": isinstance(error, Refused)}
            raise ActivityFailed(str(error)) from error

    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__activity__ = activity  # type: ignore[attr-defined]
    return call


def _plain_signature(activity: Activity) -> inspect.Signature:
    """Return a signature that `chaos discover` can read: JSON's types and defaults, and no keyword-only parameter."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = []
    for name, info in activity.model.model_fields.items():
        default = None if isinstance(info.default, LabelSelector | tuple) or info.default == [] else info.default
        default = inspect.Parameter.empty if info.is_required() else default
        annotation: Any = info.annotation
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=_json_type(annotation)))
    parameters += [
        inspect.Parameter(name, kind, default=None, annotation=dict) for name in ("configuration", "secrets")
    ]
    return inspect.Signature(parameters, return_annotation=bool if activity.kind == "probe" else dict)


@functools.cache  # it builds a schema, and most arguments share a few types
def _json_type(annotation: Any) -> type:
    schema = TypeAdapter(annotation).json_schema()
    definitions = schema.get("$defs", {})
    while "$ref" in (schema := schema.get("anyOf", [schema])[0]):
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    return _JSON_TYPES.get(schema.get("type", ""), str)
