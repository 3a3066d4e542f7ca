"""The `node-drain` incident: a workload's nodes are drained in turn, as in an upgrade."""

import time
from functools import partial

from chaoskube_faults._incidents import Incident, Replay, floors
from chaoskube_faults._incidents.changes import Change, Prediction, metadata_like
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import Proof, Trial
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._kube import Json, Query, kube, limits, objects

_HOST = "kubernetes.io/hostname"
_STILL_SECONDS = 5  # with no pod starting or stopping for this long, a drain will not move again
_LONGEST_DRAIN = 300


def _picks_itself(subject: Subject, rule: Json) -> bool:
    return "labelSelector" in rule and LabelSelector.from_api(rule["labelSelector"]).matches(subject.labels)


def _kept_apart_by(subject: Subject) -> str | None:
    """The field that keeps one node from having all its pods."""
    rules = objects.field_at(
        subject.pod_spec, ["affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"]
    )
    if any(_picks_itself(subject, rule) for rule in rules or ()):
        return "affinity.podAntiAffinity"
    for rule in subject.pod_spec.get("topologySpreadConstraints", ()):
        # A cordoned node still counts as a place, unless taints are honoured.
        is_hard = rule.get("whenUnsatisfiable") == "DoNotSchedule" and rule.get("nodeTaintsPolicy") != "Honor"
        if is_hard and rule.get("maxSkew", 1) < subject.replicas and _picks_itself(subject, rule):
            return "topologySpreadConstraints"
    return None


def _predict(subject: Subject) -> Prediction | None:
    if subject.kind not in ("Deployment", "StatefulSet"):
        return None
    names = " and ".join(map(objects.title_of, subject.budgets))
    if len(subject.budgets) > 1:
        reason = f"spec.selector of both {names} picks its pods, and Kubernetes evicts no pod that has two budgets."
        return Prediction(True, reason, advice="Keep one of those budgets.")
    if not subject.may_be_evicted:
        spec = subject.budgets[0]["spec"]
        field = next(
            f"spec.{key} of {names} is {spec[key]}" for key in ("maxUnavailable", "minAvailable") if key in spec
        )
        return floors.with_a_pod_to_spare(
            subject, f"{field} and {floors.replicas_field(subject)}, so a drain never finishes."
        )
    if subject.replicas == 1:
        reason = f"{floors.replicas_field(subject)}, so it has no pod while that one moves."
        if not subject.services + subject.shared_services:
            reason += " No Service selects it, so only its own work waits."
        return floors.with_a_pod_to_spare(subject, reason)
    if _HOST in subject.pod_spec.get("nodeSelector", {}):
        reason = f"{subject.pod_field}.nodeSelector ties all its pods to one node."
        return Prediction(True, reason, advice="Let it run on more than one node.")
    if subject.demand:
        return Prediction(
            False, f"spec of {names} keeps {counted(subject.demand, 'pod')} Ready, and lets the others go."
        )
    if rule := _kept_apart_by(subject):
        return Prediction(False, f"{subject.pod_field}.{rule} keeps its pods on several nodes.")
    reason = (
        "No PodDisruptionBudget keeps a pod of it, and spec.template lets all share a node, so one drain can evict all."
    )
    if subject.neighbours:
        return Prediction(True, reason, advice=f"{names} is shared with other workloads. Give each one of its own.")
    return Prediction(True, reason, [_budget_for(subject)])


def _budget_for(subject: Subject) -> Change:
    cost = "A drain waits for each replacement, and so takes longer."
    if subject.budgets:
        return floors.one_at_a_time(subject.budgets[0], cost)
    spec = {"maxUnavailable": 1, "selector": subject.written["spec"]["selector"]}
    return Change(
        topic="budget",
        content={
            "apiVersion": "policy/v1",
            "kind": kube.BUDGETS.kind,
            "metadata": metadata_like(subject.written),
            "spec": spec,
        },
        summary="Give it a PodDisruptionBudget with maxUnavailable: 1.",
        cost=cost,
        is_new=True,
    )


def _write(draft: Draft) -> None:
    if draft.subject.kind == "DaemonSet":
        raise Refused(f"A drain leaves the pods of {draft.title} alone.")
    draft.values["drain_limit"] = f"{limits.step_seconds(draft.workload) * draft.subject.replicas}s"
    draft.move_a_pod(patience="${drain_limit}")
    draft.demand(
        "its pods have left the node",
        "termination.probes.node_drains_within",
        name="${node}",
        limit="${drain_limit}",
        **SELECTION,
    )


def _replay(trial: Trial) -> None:
    evicted = dict.fromkeys((subject.key for subject in trial.open), 0)
    bunched: set[str] = set()
    everyone = list(trial.open)

    def on(node: str, subject: Subject) -> list[Json]:
        return [pod for pod in trial.look(subject).pods if pod["spec"].get("nodeName") == node]

    def await_drain(node: str) -> bool:
        moved_at = time.monotonic()

        def is_over() -> bool:
            nonlocal moved_at
            pods = [pod for subject in everyone for pod in trial.look(subject).pods if "nodeName" in pod["spec"]]
            if not all(map(objects.is_ready, pods)):
                moved_at = time.monotonic()
            return not any(on(node, subject) for subject in trial.open) or time.monotonic() - moved_at > _STILL_SECONDS

        return trial.until(is_over, _LONGEST_DRAIN)

    def judge(node: str, has_ended: bool, subject: Subject) -> Proof | None:
        floor = trial.floor_kept(
            subject, f"{node} was drained, with {counted(evicted[subject.key], 'pod')} of it so far."
        )
        if floor.verdict != "held" or not (left := on(node, subject)):
            return floor if floor.verdict != "held" else None
        if not has_ended:
            return Proof("inconclusive", f"The drain of {node} was still under way after {_LONGEST_DRAIN} s.")
        budgets = limits.budgets_of(subject.written, Query(kube.BUDGETS, subject.ns).list(trial.ctx.api))
        cause = f"The drain of {node} cannot finish: {objects.title_of(left[0])} is not evicted."
        return Proof("deviated", cause, f"{' and '.join(map(objects.title_of, budgets))} refused the eviction.")

    def await_return(subject: Subject) -> Proof | None:
        if trial.until(lambda: trial.look(subject).is_whole, trial.patience(subject)):
            return None
        return Proof("inconclusive", f"It did not come back between two drains. {trial.latest_warning(subject)}")

    def conclude(subject: Subject) -> Proof:
        if not (subject.demand or _kept_apart_by(subject) or subject.key in bunched):
            return Proof("inconclusive", "Its pods happened never to share a node, and nothing keeps them from that.")
        return trial.floor_kept(subject, f"Drains evicted {counted(evicted[subject.key], 'pod')} of it.")

    trial.begin()
    for node in map(objects.name_of, trial.ctx.ready_nodes(EVERYTHING)):
        trial.each(await_return)
        for subject in trial.open:
            evicted[subject.key] += (count := len(on(node, subject)))
            bunched |= {subject.key} if count == subject.replicas else set()
        if any(on(node, subject) for subject in trial.open):
            trial.do("node.actions.drain_node", name=node, patience=0, duration=3600)
            has_ended = await_drain(node)
            trial.each(partial(judge, node, has_ended))
            trial.do("actions.lift_faults")
    trial.each(conclude)


NODE_DRAIN = Incident(
    "node-drain", "The workload's pods are drained from a node.", _write, _predict, Replay(_replay), column=6
)
