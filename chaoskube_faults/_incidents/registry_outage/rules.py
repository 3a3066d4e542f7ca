"""Why a workload gets no pod, or falls below its floor, while its registry fails."""

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.features import IMAGE_VOLUME

from ..audited import REGISTRY_OUTAGE
from ..shared_rules.changes import patch_pods
from ..shared_rules.floor import ABOUT_THE_FLOOR, recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.pulling import pull_policy_of, pulls_an_image

_COST = (
    "If you push a new image under an existing tag, nodes keep the old one. Give each release its own tag or digest."
)


def pull_policy_always(workload: Workload) -> Cause | None:
    if not (asking := [container for container in workload.pod.all_containers if container.pull_policy == "Always"]):
        return None
    why = "is Always" if "imagePullPolicy" in asking[0].raw else f"defaults to Always for {asking[0].image}"
    cached_first: Json = {}
    for container in asking:
        entry = {"name": container.name, "imagePullPolicy": "IfNotPresent"}
        cached_first.setdefault(container.listed_in, []).append(entry)
    reason = (
        f"No pod of {workload.title} can start while the registry is down, even on a node that already has the image "
        f"({asking[0].field}.imagePullPolicy {why})."
    )
    summary = f"Set imagePullPolicy: IfNotPresent on the containers of {workload.title}."
    return Cause(reason, [patch_pods(workload, "pull-policy", cached_first, summary, _COST)])


def image_volume_always_pulled(workload: Workload) -> Cause | None:
    if not (asking := [volume for volume in workload.pod.image_volumes if pull_policy_of(volume) == "Always"]):
        return None
    source, field = asking[0]["image"], f"{workload.pod.field}.volumes[{asking[0]['name']}].image.pullPolicy"
    why = "is Always" if source.get("pullPolicy") else f"defaults to Always for {source.get('reference')}"
    cached_first = {"volumes": [{"name": one["name"], "image": {"pullPolicy": "IfNotPresent"}} for one in asking]}
    summary = f"Set pullPolicy: IfNotPresent on the image volumes of {workload.title}."
    return Cause(
        f"No pod of {workload.title} can start while the registry is down, even on a node that already has the image "
        f"that it mounts as a volume ({field} {why}).",
        [patch_pods(workload, "volume-pull-policy", cached_first, summary, _COST)],
    )


def has_image_volumes(workload: Workload) -> str | None:
    if workload.is_stored or workload.has_feature(IMAGE_VOLUME) or not image_volume_always_pulled(workload):
        return None
    return (
        f"Your cluster has the feature gate ImageVolume on, since {workload.title} mounts an image as a volume. By "
        "default it is off before Kubernetes 1.35."
    )


def _why_it_holds(workload: Workload) -> str:
    cached = (
        f"While the registry is down, a pod of {workload.title} can still start on a node that already has its image "
        "(imagePullPolicy is not Always)."
    )
    return f"{cached} {why_a_rollout_keeps_the_floor(workload)}" if workload.can_roll else cached


PREDICTION = Prediction(
    incident=REGISTRY_OUTAGE,
    applies_to=pulls_an_image,
    rules=[pull_policy_always, image_volume_always_pulled, recreate_strategy, rollout_below_floor],
    why_it_holds=_why_it_holds,
    assumptions=[*ABOUT_THE_FLOOR, has_image_volumes],
)
