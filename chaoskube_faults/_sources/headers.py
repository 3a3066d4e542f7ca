"""Checks an object's apiVersion, kind and name, since a mistake in one would hide the whole object.

It also tells objects from the settings of other tools, which often have an apiVersion and a kind too.
"""

import re
from difflib import get_close_matches

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._kube.api_versions import BUILT_IN

from .manifest import POD_PATHS, WEBHOOK_KINDS, Json, Manifest
from .pod_makers import CUSTOM_KINDS, holds_pod_template

_DECISIVE = (
    *(*POD_PATHS, *WEBHOOK_KINDS, "Namespace", "Service", "PersistentVolumeClaim"),
    *("PodDisruptionBudget.policy", "HorizontalPodAutoscaler.autoscaling", "StorageClass.storage.k8s.io"),
)
_VERSION_OF = {kind: version for version, kinds in BUILT_IN.items() for kind in kinds}  # the newest
# The built-in kinds that a verdict depends on, by their names in lower case.
_DECISIVE_NAMES = {name.lower(): name for kind in _DECISIVE if (name := kind.partition(".")[0]) in _VERSION_OF}
_OWN_GROUPS = {version.rpartition("/")[0] for version in BUILT_IN} | {"extensions"}
_CUSTOM_NAMES = {kind.partition(".")[0] for kind in CUSTOM_KINDS}
_CUSTOM_IN_LOWER_CASE = {kind.lower(): kind for kind in CUSTOM_KINDS}

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_VARIABLE = re.compile(r"\$\{[ -|]+\}")  # which an experiment, Flux or envsubst fills in
_MADE_UP_DIGITS = 5
_LONGEST_LABEL = 63
_LONGEST_NAME = 253


def is_object(content: object) -> bool:
    """Tell whether a document is meant for a cluster, even if a part of its header is missing or mistyped."""
    if not isinstance(content, dict):
        return False
    version, kind, metadata = content.get("apiVersion"), str(content.get("kind")), content.get("metadata")
    is_named = isinstance(metadata, dict) and bool(metadata.keys() & {"name", "generateName"})
    if not version:
        return is_named and bool(content.keys() & {"kind", "spec"})
    group = str(version).rpartition("/")[0]
    if kind in _VERSION_OF or f"{kind}.{group}" in CUSTOM_KINDS or holds_pod_template(content.get("spec")):
        return True
    if group in _OWN_GROUPS or "." in group:
        return is_named or (kind.lower() in _DECISIVE_NAMES)
    # No custom resource has a group without a dot. This is a mistyped version, or a tool's such as skaffold/v4beta6.
    return is_named and (kind in _CUSTOM_NAMES or bool(get_close_matches(kind.lower(), _DECISIVE_NAMES, cutoff=0.8)))


def check(manifest: Manifest) -> None:
    """Refuse a header that Kubernetes would refuse. An object with only a generateName is given a name."""
    content = manifest.content
    if not isinstance(content, dict):
        raise Refused(
            f"{manifest.place}: this YAML document is not a Kubernetes object. It needs an apiVersion, a kind and a "
            "metadata.name."
        )
    metadata = content["metadata"] if isinstance(content.get("metadata"), dict) else {}
    if not metadata.get("name") and isinstance(metadata.get("generateName"), str):
        metadata["name"] = made_up_name(metadata["generateName"], 1)
    fields = {
        "apiVersion": content.get("apiVersion"),
        "kind": content.get("kind"),
        "metadata.name": metadata.get("name"),
    }
    if metadata.get("namespace") not in (None, ""):
        fields["metadata.namespace"] = metadata["namespace"]
    for field, value in fields.items():
        if value in (None, ""):
            raise Refused(f"{manifest.place}: the object has no {field}")
        if not isinstance(value, str):
            raise Refused(f"{manifest.place}: {field} should be text: put it in quotes")
        if not value.isprintable():
            raise Refused(f"{manifest.place}: {field} holds a line break or another character that cannot be printed")
    if problem := _problem_with_type(manifest) or _problem_with_names(manifest):
        raise Refused(f"{manifest.place}: {manifest.title}: {problem}")


def made_up_name(prefix: str, number: int) -> str:
    """Return a name as long as the one that Kubernetes would generate, but the same in every run."""
    return f"{prefix[: _LONGEST_LABEL - _MADE_UP_DIGITS]}{number:0{_MADE_UP_DIGITS}}"


def _problem_with_type(manifest: Manifest) -> str | None:
    version, kind = manifest.content["apiVersion"], manifest.content["kind"]
    group = version.rpartition("/")[0]
    if kind in BUILT_IN.get(version, ()) or manifest.kind in CUSTOM_KINDS:
        return None
    if meant := _CUSTOM_IN_LOWER_CASE.get(manifest.kind.lower()):
        return f"{version} has no kind {kind}: did you mean {meant.partition('.')[0]}?"
    if "." in group and not group.endswith(".k8s.io"):
        return None  # a custom resource, which may share a built-in kind's name
    if close := get_close_matches(kind.lower(), _DECISIVE_NAMES, n=1, cutoff=0.9 if "." in group else 0.8):
        meant = _DECISIVE_NAMES[close[0]]
        if kind == meant or kind not in _VERSION_OF:
            return (
                f"Kubernetes serves no {kind} in {version}. Write apiVersion: {_VERSION_OF[meant]} and kind: {meant}."
            )
    if "." not in group and version in BUILT_IN:
        return f"{version} has no kind {kind}{suggestion(kind, BUILT_IN[version])}"
    if group not in _OWN_GROUPS and "." not in group:
        return f"Kubernetes has no API group {group}"
    if not group and kind in _CUSTOM_NAMES:
        return f"the apiVersion {version} should be a group and a version, such as example.com/v1"
    return None


def _problem_with_names(manifest: Manifest) -> str | None:
    name, namespace = _VARIABLE.sub("x", manifest.name), _VARIABLE.sub("x", manifest.namespace)
    if not _is_label(namespace):
        return f"metadata.namespace should be at most {_LONGEST_LABEL} lower-case letters, digits and hyphens"
    if manifest.kind in ("Service", "Namespace"):
        if not _is_label(name):
            return f"metadata.name should be at most {_LONGEST_LABEL} lower-case letters, digits and hyphens"
    elif manifest.kind in POD_PATHS:
        if len(name) > _LONGEST_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
            return f"metadata.name should be at most {_LONGEST_NAME} lower-case letters, digits, hyphens and dots"
    elif name in (".", "..") or re.search("[/%]", name):  # the rule that holds for every kind
        return "metadata.name may not be . or .., or hold / or %"
    return None


def _is_label(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and bool(re.fullmatch(_LABEL, text))


def has_made_up_name(content: Json) -> bool:
    prefix = content["metadata"].get("generateName")
    return isinstance(prefix, str) and content["metadata"]["name"] == made_up_name(prefix, 1)
