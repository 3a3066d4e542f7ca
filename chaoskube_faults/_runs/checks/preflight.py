"""Finds what an experiment would do to the cluster, and what stands in its way. It only reads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Work
from chaoskube_faults._faults.activities.adjusting import is_same_fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.observer_plan import ObserverPlan
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.records import conflicts
from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, kube, objects, tolerating
from chaoskube_faults._kube.discovery import find_kind
from chaoskube_faults._kube.permissions import Need, Needs, lacking, needs
from chaoskube_faults._runs.steps import ExperimentStep

_TO_MAKE_NAMESPACES = needs("cluster", "create get list watch delete", kube.NAMESPACES)


@dataclass
class Checked:
    step: ExperimentStep
    prepared: Plan | Work | ObserverPlan | None = None
    obstacles: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    later: str | None = None  # why it can be checked only when its turn comes


def check_steps(steps: list[ExperimentStep], configuration: Values) -> list[Checked]:
    checked, foreign_action_ran = list[Checked](), False
    Run.of(configuration).preview.drains = any(step.drains for step in steps)
    for step in steps:
        checked.append(found := Checked(step))
        if not step.definition:
            foreign_action_ran |= step.activity.get("type") == "action"
            continue
        ctx = Context(configuration, step.secrets)
        ctx.api  # noqa: B018  without a cluster nothing else is worth saying
        try:
            _check(ctx, found)
            _check_against(checked[:-1], found)
        except Missing as error:
            if foreign_action_ran:  # which may create it
                found.later = str(error)
            else:
                found.obstacles.append(str(error))
        except (Refused, ApiError) as error:
            found.obstacles.append(str(error))
    return checked


def forewarnings(steps: list[ExperimentStep], configuration: Values) -> Iterator[str]:
    for step in steps:
        if step.section == "hypothesis" and step.definition and (look := step.definition.forewarning):
            with tolerating(403), suppress(Refused):  # that is an obstacle, and is shown as one
                if warning := look(Context(configuration, step.secrets), step.arguments):
                    yield warning


def missing_permissions(ctx: Context, wanted: Needs, ns: str | None) -> list[str]:
    def placed() -> Iterator[tuple[Need, str | None]]:
        standing = None
        if any(need.scope == "proxy" for need in wanted):
            with tolerating(403):
                standing = ctx.standing_namespace
            yield from ((need, None) for need in _TO_MAKE_NAMESPACES if not standing)
        yield from ((need, {"cluster": None, "proxy": standing, "target": ns}[need.scope]) for need in wanted)

    return lacking(ctx.api, list(placed()))


def _check(ctx: Context, found: Checked) -> None:
    step, definition = found.step, found.step.definition
    assert definition
    _require(ctx, definition.name, definition.needs, step.ns)
    if definition.kind == "probe":
        with tolerating(403):
            if step.ns:
                ctx.namespace(step.ns)
        if definition.watch:
            found.prepared = definition.watch(ctx, step.arguments)
            guards.enforce(found.prepared.objections, ctx.allowed)
        elif "workload" in step.arguments and step.ns:
            definition.find_workload(ctx, step.ns, step.arguments["workload"])
        return
    found.prepared = prepared = definition.prepare(ctx, step.arguments)
    if isinstance(prepared, Plan):
        conflicts.check_conflicts(ctx.api, prepared.mechanism.location.name, prepared.exclusive, among_living=True)
    else:
        for manifest in prepared.manifests:
            served = find_kind(ctx.api, manifest)
            placed = {"namespace": step.ns} if served.namespaced else {}
            ctx.run.preview.upcoming.append(manifest | {"metadata": placed | manifest["metadata"]})
            wanted = needs("target" if served.namespaced else "cluster", "create", served.resource)
            _require(ctx, objects.title_of(manifest), wanted, manifest["metadata"].get("namespace", step.ns))
    guards.enforce(prepared.objections, ctx.allowed)


def _check_against(earlier: list[Checked], found: Checked) -> None:
    """Refuse a fault whose target an earlier fault of the experiment still holds, unless that may have ended."""
    if not isinstance(ours := found.prepared, Plan):
        return
    for other in reversed(earlier):
        if other.step.definition and other.step.definition.lifts:
            return
        if _is_adjusted_by(other.step, found.step):
            return
        theirs = other.prepared.exclusive if isinstance(other.prepared, Plan) else []
        if any(conflicts.overlap(one, another) for one in ours.exclusive for another in theirs):
            conflict = f'The fault "{found.step.name}" acts on the same target as the earlier fault "{other.step.name}"'
            if "duration" not in other.step.activity["provider"].get("arguments", {}):
                raise Refused(
                    f"{conflict}, which would still be active. Put lift_faults between them, or use adjust_fault to "
                    "change the earlier one."
                )
            found.warnings.append(
                f"{conflict}, so it will be refused unless the `duration` of the earlier one has run out by then."
            )


def _is_adjusted_by(earlier: ExperimentStep, later: ExperimentStep) -> bool:
    return earlier.definition is later.definition and is_same_fault(earlier.arguments, later.arguments)


def _require(ctx: Context, subject: str, wanted: Needs, ns: str | None) -> None:
    if missing := missing_permissions(ctx, wanted, ns):
        raise Refused(
            f"{subject} needs permission to {listed(missing, 8)}, which you lack. `chaoskube-faults rbac` prints the "
            "roles to apply."
        )
