"""How the audit predicts and proves the registry's incidents."""

from chaoskube_faults._incidents import floors
from chaoskube_faults._incidents.changes import Prediction, patch, patch_pods
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import REGISTRY, Proof, Trial, release_of
from chaoskube_faults._kube import Json, limits, objects, pulls
from chaoskube_shared.lines import REPOSITORY, Hit

COLD_PULL_SECONDS = 120
_BANDWIDTH = "16KiB/s"  # at which the twin's releases take that long, or longer
_OUR_ERROR = "503 Service Unavailable"


def _is_floating(container: Json) -> bool:
    """As the API server reads an image's name for its default."""
    name, _, digest = container["image"].partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return tag == "latest" or not (tag or digest)


def _policy_of(container: Json) -> str:
    return str(container.get("imagePullPolicy") or ("Always" if _is_floating(container) else "IfNotPresent"))


def _pulls(subject: Subject) -> bool:
    return any(_policy_of(container) != "Never" for container in objects.containers_of(subject.pod_spec))


def predict_outage(subject: Subject) -> Prediction | None:
    if not _pulls(subject):
        return None
    asking = {
        key: found
        for key in ("initContainers", "containers")
        if (found := [container for container in subject.pod_spec.get(key, ()) if _policy_of(container) == "Always"])
    }
    if not asking:
        cached = "imagePullPolicy lets a pod start from a cached image."
        if not subject.can_roll:
            return Prediction(False, cached)
        strategy = floors.in_rollout(subject)
        return strategy if strategy.breaks else Prediction(False, f"{cached} {strategy.reason}")
    key, (first, *_) = next(iter(asking.items()))
    why = "is Always" if "imagePullPolicy" in first else f"defaults to Always for {first['image']}"
    reason = f"{subject.pod_field}.{key}[{first['name']}].imagePullPolicy {why}, so no pod starts from a cached image."
    cached_first = {
        key: [{"name": container["name"], "imagePullPolicy": "IfNotPresent"} for container in found]
        for key, found in asking.items()
    }
    cost = "A tag that is pushed again is not pulled again, so give each release a tag or digest of its own."
    return Prediction(
        True, reason, [patch_pods(subject, "pull-policy", cached_first, "Use imagePullPolicy: IfNotPresent.", cost)]
    )


def replay_outage(trial: Trial) -> None:
    def from_the_cache(subject: Subject) -> Proof | None:
        new = trial.replace_a_pod(subject)
        if new.pull_error and _OUR_ERROR in new.pull_error:
            return Proof("deviated", "Its new pod could not start, although the node has its image.", new.pull_error)
        if not new.pod:
            return Proof("inconclusive", f"Its new pod failed for another reason: {new.pull_error or new.refusal}")
        if subject.can_roll:
            return None
        return Proof("held", "Its new pod started from the cached image.", "The registry failed on its node meanwhile.")

    def to_a_new_image(subject: Subject) -> Proof:
        def error() -> str | None:
            return next(filter(None, map(pulls.own_pull_error, trial.look(subject).pods)), None)

        trial.release(subject)
        if not (met := trial.until(error, trial.patience(subject))) or _OUR_ERROR not in met:
            return Proof("inconclusive", f"No pod of its rollout met the registry. {trial.latest_warning(subject)}")
        return trial.floor_kept(subject, met)

    trial.do("registry.actions.fail_registry", registry=REGISTRY, failure="server-error", duration=3600)
    trial.each(from_the_cache)
    trial.begin()
    trial.each(to_a_new_image)


def _short_deadline(subject: Subject) -> int | None:
    deadline = limits.progress_deadline(subject.written)
    return deadline if subject.kind == "Deployment" and deadline < COLD_PULL_SECONDS else None


def predict_slowness(subject: Subject) -> Prediction | None:
    if not subject.can_roll or not _pulls(subject):
        return None
    strategy = floors.in_rollout(subject)
    if strategy.breaks or not (deadline := _short_deadline(subject)):
        return strategy
    reason = f"spec.progressDeadlineSeconds is {deadline}, so a pull of {COLD_PULL_SECONDS} s fails the rollout."
    longer, cost = {"spec": {"progressDeadlineSeconds": 600}}, "A rollout that is stuck is reported later."
    return Prediction(
        True, reason, [patch(subject.written, "deadline", longer, "Set spec.progressDeadlineSeconds: 600.", cost)]
    )


def replay_slowness(trial: Trial) -> None:
    def roll(subject: Subject) -> Proof:
        def progress() -> Json:
            return objects.condition_of(trial.look(subject).workload, "Progressing")

        trial.release(subject)
        if not trial.until(lambda: Hit(REPOSITORY, "", release_of(subject)) in trial.hits(), trial.patience(subject)):
            return Proof("inconclusive", f"No pod of its rollout began to pull. {trial.latest_warning(subject)}")
        met = "The download of its new image was throttled."
        floor, deadline = trial.floor_kept(subject, met), _short_deadline(subject)
        if floor.verdict != "held" or not deadline:
            return floor
        if trial.until(lambda: progress().get("reason") == "ProgressDeadlineExceeded", deadline + 30):
            return Proof("deviated", f"Its rollout failed after {deadline} s: {progress()['message']}", met)
        return floor

    trial.do(
        "registry.actions.throttle_registry",
        registry=REGISTRY,
        repositories="next/*",
        bandwidth=_BANDWIDTH,
        duration=3600,
    )
    trial.begin()
    trial.each(roll)
