"""Deals with an object that is defined more than once, so that no definition hides another."""

from collections import Counter

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.model import is_modelled
from chaoskube_faults._kube.model.base import HOOK_ANNOTATIONS

from . import headers
from .manifest import Json, Manifest, Omission, dig
from .pod_makers import makes_pods


def number_generated(manifests: list[Manifest], seen: Counter[str]) -> None:
    """Give each object with a generateName a name of its own, since each would be created."""
    for manifest in manifests:
        if headers.has_made_up_name(manifest.content):
            seen[identity := manifest.identity] += 1
            metadata = manifest.content["metadata"]
            metadata["name"] = headers.made_up_name(metadata["generateName"], seen[identity])


def without_repeats(manifests: list[Manifest], omissions: list[Omission] | None = None) -> list[Manifest]:
    """Keep one of two equal definitions. Of two that differ, add the later to `omissions`, or without those refuse."""
    kept: dict[tuple[str, str], Manifest] = {}
    for manifest in manifests:
        first = kept.setdefault(key := key_of(manifest), manifest)
        if first is manifest or _says_no_more(manifest, first):
            continue
        if _says_no_more(first, manifest):
            kept[key] = manifest
            continue
        problem = (
            f"{manifest.title} is defined twice, and differently: in {_where(first)} and in {_where(manifest)}. "
            "Give only one of them at a time."
        )
        if omissions is None:
            raise Refused(problem)
        if manifest.kind != "Namespace" and (makes_pods(manifest) or is_modelled(manifest.content)):
            omissions.append(manifest.omitted(problem))  # others decide no verdict, such as a CRD that two charts bring
    return list(kept.values())


def key_of(manifest: Manifest) -> tuple[str, str]:
    return manifest.identity, _hooks_of(manifest)


def differ(one: Manifest, other: Manifest) -> bool:
    """Tell whether they are two definitions of one object that cannot both hold."""
    return key_of(one) == key_of(other) and not (_says_no_more(one, other) or _says_no_more(other, one))


def without_hook_copies(manifests: list[Manifest]) -> list[Manifest]:
    """Leave out a hook that has the name of a lasting object."""
    lasting = {manifest.identity for manifest in manifests if not _hooks_of(manifest)}
    return [manifest for manifest in manifests if not (_hooks_of(manifest) and manifest.identity in lasting)]


def _hooks_of(manifest: Manifest) -> str:
    """A chart may make a passing copy of an object for its hooks, under the same name."""
    annotations = manifest.annotations if isinstance(manifest.annotations, dict) else {}
    return "".join(str(annotations.get(key) or "") for key in HOOK_ANNOTATIONS)


def _says_no_more(one: Manifest, other: Manifest) -> bool:
    if one.kind == "Namespace":  # applications that share one often each define it, and only its labels matter
        labels, others = (dig(found.content, "metadata", "labels") for found in (one, other))
        return isinstance(labels, dict) and isinstance(others, dict) and labels.items() <= others.items()
    return _with_namespace(one) == _with_namespace(other)


def _with_namespace(manifest: Manifest) -> Json:
    return manifest.content | {"metadata": manifest.content["metadata"] | {"namespace": manifest.namespace}}


def _where(manifest: Manifest) -> str:
    return f"{manifest.place} (as {manifest.overlay} builds it)" if manifest.overlay else manifest.place
