"""Asks the API server, without storing anything, for each object that a workload needs in order to be deployed."""

from collections.abc import Callable
from functools import partial

from chaoskube_faults._kube import Json, Resource, kube, objects
from chaoskube_faults._kube.model import KINDS
from chaoskube_shared.retries import ONCE

from ..shared_steps.replay import Replay

RESOURCES = [kube.CLAIMS, *(kind.resource for kind in KINDS.values() if kind.is_built_in)]
_DRY_RUN: Json = {"dryRun": "All", "timeout": 45, "patience": ONCE}  # longer than the API server waits


def dry_runs_for(replay: Replay) -> dict[str, Callable[[], object]]:
    """Return the requests, each under the words that say what its refusal means."""
    written, live = replay.workload, replay.look().workload
    template = live.pod.raw
    create = partial(_create, replay)
    requests: dict[str, Callable[[], object]] = {"No pod was created": partial(try_a_pod, replay)}
    if written.key not in replay.batch.written_as:
        changed = {"metadata": {"annotations": {"chaoskube-faults/release": "next"}}}
        requests["It cannot be changed"] = partial(replay.change, changed, **_DRY_RUN)
        requests["It cannot be created"] = partial(
            create, written.resource, written.raw | {"spec": _spec_to_create(replay)}
        )
    if live.revision_label:
        spec = {"selector": live.written_selector, "template": template}
        requests["No ReplicaSet was created"] = partial(create, kube.REPLICA_SETS, template | {"spec": spec})
    if job := live.spec.get("jobTemplate"):
        requests["No Job was created"] = partial(create, kube.JOBS, job)
    for claim in live.claim_templates:  # they get the labels of its selector
        labelled = {"metadata": {"labels": objects.labels_of(claim) | live.written_selector.get("matchLabels", {})}}
        requests["No claim was created"] = partial(create, kube.CLAIMS, claim | labelled)
    for claim in live.pod.ephemeral_claim_templates:
        requests["No claim was created"] = partial(create, kube.CLAIMS, claim)
    return requests


def try_a_pod(replay: Replay) -> Json:
    """Return a new pod of the workload, as the API server would admit it."""
    workload = replay.look().workload
    claims = [{"name": objects.name_of(found), "emptyDir": {}} for found in workload.claim_templates]
    own = [volume for volume in workload.pod.volumes if all(volume["name"] != claim["name"] for claim in claims)]
    return _create(replay, kube.PODS, workload.pod.raw | {"spec": workload.pod.spec | {"volumes": own + claims}})


def _spec_to_create(replay: Replay) -> Json:
    spec = replay.look().workload.spec
    return spec | {"manualSelector": True} if replay.workload.resource == kube.JOBS else spec


def _create(replay: Replay, resource: Resource, like: Json) -> Json:
    metadata: Json = {"labels": objects.labels_of(like), "annotations": objects.annotations_of(like)}
    metadata |= {"name": "dry-run", "namespace": replay.workload.ns}
    return replay.batch.ctx.api.create(resource, {"metadata": metadata, "spec": like["spec"]}, **_DRY_RUN)
