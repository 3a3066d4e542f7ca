"""The everyday events that several incidents use to meet their fault."""

from dataclasses import dataclass

from chaoskube_faults._kube import Json, objects, pulls
from chaoskube_faults._kube.model.stores import loses_data
from chaoskube_faults._kube.pod_state import has_started
from chaoskube_faults.node.actions import drain_node
from chaoskube_faults.workload.actions import evict_pods, roll_out, start_job

from .draft import SELECTION, WORKLOAD, Draft
from .parts import Trigger
from .replay import TIMINGS_KEPT, Deviated, Inconclusive, Replacement, Replay
from .stalls import await_rollout

RELEASE = "chaoskube-faults/release"
_LONGER_DEADLINE = (
    "Raise spec.progressDeadlineSeconds above the time that the workload's probes let a pod take to get Ready."
)


def add_eviction(draft: Draft) -> None:
    """Add the eviction of a pod, or for a Job or a CronJob the start of one."""
    if draft.workload.is_job:
        draft.notes.append(f"The experiment starts an extra run of {draft.workload.title}, which does its real work.")
        draft.do("start it now", start_job, **WORKLOAD)
    else:
        draft.do("evict a pod", evict_pods, **WORKLOAD, count=draft.variable("pods", 1))


def add_rollout(draft: Draft, name: str = "start a rolling update", /, **arguments: object) -> None:
    """Add a rollout, or for a workload that cannot roll out the replacement of a pod."""
    if draft.can_restart:
        draft.do(name, roll_out, **WORKLOAD, **arguments)
    else:
        add_eviction(draft)


def add_replacement(draft: Draft, **if_rolled_out: object) -> None:
    """Add the eviction of a pod, or a rollout where a budget forbids every eviction."""
    if draft.workload.blocking_budgets and draft.can_restart:
        draft.notes.append(
            f"A PodDisruptionBudget allows no eviction of {draft.workload.title}, which would block a drain."
        )
        add_rollout(draft, **if_rolled_out)
    else:
        add_eviction(draft)


def add_drain(draft: Draft, **arguments: object) -> None:
    """Add the drain of the workload's own pods from one node."""
    if not draft.node:
        draft.notes.append(f"Name a node that runs a pod of {draft.workload.title}, with --var node=NAME.")
    if loses_data(draft.workload):
        draft.notes.append(
            f"{draft.workload.title} keeps data on no persistent volume, so this drain would erase that data. "
            "Put the data on a PersistentVolumeClaim first."
        )
    node = draft.variable("node", draft.node or "")
    draft.do("drain its pods from a node", drain_node, name=node, **SELECTION, **arguments)


def has_rolled_out(replay: Replay, generation: int) -> bool:
    now = replay.look()
    is_current = now.workload.raw["metadata"]["generation"] >= generation and now.workload.is_rolled_out
    are_new = len(now.pods) - len(replay.new_pods()) <= now.workload.update.partition
    return is_current and are_new and now.is_whole


class RollingUpdate(Trigger):
    can_repeat = True

    def write(self, draft: Draft) -> None:
        add_rollout(draft)

    def pull(self, replay: Replay) -> None:
        workload, written = replay.workload, replay.workload.spec.get("replicas")
        patch: Json = {"template": {"metadata": {"annotations": {RELEASE: str(replay.triggered_at)}}}}
        replay.met = "The workload's pods were replaced."
        if workload.autoscaler and written is not None and written < workload.replicas:
            replay.met = f"The workload's manifest was applied again, with spec.replicas: {written}."
            replay.change({"spec": {"replicas": written}})
            replay.until(lambda: sum(map(objects.is_ready, replay.look().pods)) <= written)
            if written < (replay.floor or 1) and replay.until(lambda: replay.fell_below_its_floor):
                cause = f"Applying spec.replicas: {written} again left fewer Ready pods than the {replay.floor} needed."
                raise Deviated(
                    cause, advice=f"Remove spec.replicas, and leave the number of pods to {workload.autoscaler.title}."
                )
            patch["replicas"] = workload.replicas  # as its autoscaler would
        generation = replay.change({"spec": patch})["metadata"]["generation"]
        if not replay.before.workload.can_roll:
            replace_a_pod(replay)
            return

        def is_over() -> bool:
            now = replay.look()
            progress = objects.condition_of(now.workload.raw, "Progressing")
            if TIMINGS_KEPT in now.workload.pod.annotations and progress.get("reason") == "ProgressDeadlineExceeded":
                replay.stall = Deviated(
                    f"The workload's rollout failed: {progress['message']}", advice=_LONGER_DEADLINE
                )
            return has_rolled_out(replay, generation) or bool(replay.stall) or replay.fell_below_its_floor

        await_rollout(replay, is_over)


@dataclass(frozen=True)
class PodReplacement(Trigger):
    """A workload needs a new pod. An experiment respects its budget, and a replay simply deletes a pod."""

    name: str
    patience: str | None = None

    def write(self, draft: Draft) -> None:
        add_rollout(draft, self.name, **({"patience": self.patience} if self.patience else {}))

    def pull(self, replay: Replay) -> None:
        replace_a_pod(replay)


def replace_a_pod(replay: Replay) -> Replacement:
    """Delete a pod, or start one of a Job, and wait until the new pod runs or is seen to fail."""
    heard = {event["metadata"]["uid"]: event.get("count") for event in replay.before.warnings}
    if replay.workload.is_job:
        replay.job = replay.perform(add_eviction)[0]["job"]
    else:
        replay.delete(max(replay.before.pods, key=objects.name_of))

    def outcome() -> Replacement | None:
        now = replay.look()
        for pod in replay.new_pods():
            if error := pulls.own_pull_error(pod):
                return Replacement(None, pull_error=error)
            if has_started(pod) if replay.workload.is_job else now.is_whole and objects.is_ready(pod):
                return Replacement(pod)
        news = (event for event in now.warnings if heard.get(event["metadata"]["uid"], 0) != event.get("count"))
        return next((Replacement(None, refusal=e["message"]) for e in news if e["reason"] == "FailedCreate"), None)

    if not (found := replay.until(outcome)):
        raise Inconclusive(f"The workload's new pod neither ran nor failed in time. {replay.latest_warning}")
    replay.replacement = found
    return found
