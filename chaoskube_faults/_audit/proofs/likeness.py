"""Tells which workloads are the same in all that a replay can see, so that one replay can stand for them all.

A field counts unless it is named here, so a field that nobody thought of costs a replay, and never a verdict.
It is pure.
"""

import copy
import json
import re

from chaoskube_faults._incidents.shared_steps.replay import STAND_INS, tag_of
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload, workload_of
from chaoskube_faults._kube.model.pods import default_pull_policy
from chaoskube_faults._kube.model.routes import main_container
from chaoskube_faults._sources.manifest import Manifest, dig

from .known_programs import runs_on_stand_ins
from .outcomes import Proved, resting_on_stand_ins
from .placing import Pool
from .scope import Scope

_OWN = "<its own>"
# Controllers add to a name, and a longer one can then be too long for a label.
_SAFE_NAME = re.compile(r"[a-z]([a-z0-9-]{0,43}[a-z0-9])?")
_VALID_LABEL = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_BY_NAMESPACE = re.compile(r'"(namespaces|namespaceSelector)":')
_IDLE_ANNOTATIONS = ("checksum/", "meta.helm.sh/", "chaoskube-faults/measured-on", STAND_INS)
_NAMING_FIELDS = ("serviceName", "serviceAccountName", "serviceAccount", "claimName")
# A stand-in does without these. What they mean for it, such as the length of a pause, is in the sandbox's copy.
_OF_THE_PROGRAM = ("image", "command", "args", "env", "envFrom", "workingDir", "resources", "volumeMounts")
_ASKED_OF_THE_PROGRAM = ("httpGet", "exec")


def likeness_of(pool: Pool, scope: Scope | None, needs: TwinNeeds) -> str | None:
    """Return a text that is equal for workloads which one replay can stand for, or None if it needs its own."""
    workload = pool.group[0]
    # Neighbours act on each other, and a webhook may go by any name or label.
    if not scope or len(pool.group) > 1 or workload.facts.needs or needs.keeps_webhooks:
        return None
    if not _SAFE_NAME.fullmatch(workload.name) or workload.ns.startswith("kube-"):
        return None
    if _BY_NAMESPACE.search(json.dumps(workload.pod.spec, default=str)):
        return None
    copies = copy.deepcopy([one.content for one in scope.in_sandbox])
    in_sandbox = next(filter(None, map(workload_of, copies)))
    # These follow from the names of images and containers.
    derived = [(one.replicas, one.pods_needed, _place_of_main(one)) for one in (workload, in_sandbox)]
    written = copy.deepcopy(scope.written)
    if runs_on_stand_ins(workload):
        _forget_images(in_sandbox.pod.spec)
        _forget_program(Manifest(written[0], "").pod["spec"])
    described = [sorted(filter(None, (_nameless(item, workload) for item in items))) for items in (copies, written)]
    return json.dumps([derived, workload.floor, described]).replace(tag_of(workload), _OWN)


def passed_on(proved: Proved, replayed: Workload, to: Workload) -> Proved:
    """Return the result of one workload as that of an equal one."""
    evidence, whose = copy.deepcopy(proved.evidence), f"{replayed.title} in {replayed.ns}"
    evidence["replayed_on"] = replayed.key
    evidence["cause"] = (
        f"{evidence['cause'].removesuffix('.')}. That was seen on {whose}, which was replayed in place of this "
        "workload, since they differ in nothing that a replay can see."
    )
    if runs_on_stand_ins(to):
        evidence["rests_on"] = resting_on_stand_ins(list(dict.fromkeys(one.image for one in to.pod.all_containers)))
    return proved._replace(evidence=evidence, advice=proved.advice and f"As for {whose}: {proved.advice}")


def _place_of_main(workload: Workload) -> int:
    return [one.name for one in workload.pod.containers].index(main_container(workload.pod).name)


def _forget_images(spec: Json) -> None:
    """Keep only how each image is pulled, and which containers have the same one."""
    images = [container["image"] for container in objects.containers_of(spec)]
    for container in objects.containers_of(spec):
        container["imagePullPolicy"] = container.get("imagePullPolicy") or default_pull_policy(container["image"])
        container["image"] = images.index(container["image"])


def _forget_program(spec: Json) -> None:
    spec.pop("volumes", None)
    for container in objects.containers_of(spec):
        for field in _OF_THE_PROGRAM:
            container.pop(field, None)
        for probe in (dig(container, key) for key in ("startupProbe", "readinessProbe", "livenessProbe")):
            for handler in _ASKED_OF_THE_PROGRAM:
                for field in ("path", "command"):
                    dig(probe, handler).pop(field, None)


def _nameless(item: Json, workload: Workload) -> str:
    """Return an object as text, with a placeholder for each name or label that only says that it is the workload's."""
    metadata = item["metadata"]
    if item["kind"] == "Namespace":
        labels = {key: text for key, text in objects.labels_of(item).items() if key.startswith("pod-security.")}
        return json.dumps(labels, sort_keys=True) if labels else ""
    if item["kind"] != "StorageClass":
        metadata["namespace"] = None
        if item["kind"] != "PersistentVolumeClaim" or metadata["name"] == workload.name:
            metadata["name"] = _OWN
        dig(item, "spec", "scaleTargetRef").pop("name", None)
        for container in objects.containers_of(pod["spec"]) if (pod := Manifest(item, "").pod) else ():
            container["name"] = _OWN if container["name"] == workload.name else container["name"]
        _replace_own(item, workload)
    return json.dumps(item, sort_keys=True, default=str)


def _replace_own(value: object, workload: Workload) -> None:
    if isinstance(value, list):
        for entry in value:
            _replace_own(entry, workload)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _NAMING_FIELDS and inner == workload.name:
                value[key] = _OWN
            elif key == "annotations" and isinstance(inner, dict):
                value[key] = {name: text for name, text in inner.items() if not name.startswith(_IDLE_ANNOTATIONS)}
            elif key in ("labels", "matchLabels", "selector") and isinstance(inner, dict):
                value[key] = {name: _label(name, text, workload) for name, text in inner.items()}
            _replace_own(value[key], workload)


def _label(key: str, value: object, workload: Workload) -> object:
    is_own = isinstance(value, str) and workload.pod.labels.get(key) == value and _VALID_LABEL.fullmatch(value)
    return _OWN if is_own else value
