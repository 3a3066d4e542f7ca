"""Deals with an object that is defined more than once, so that no definition hides another."""

from collections import Counter

from chaoskube_faults._inputs import Refused

from . import headers
from .manifest import Json, Manifest, dig


def number_generated(manifests: list[Manifest], seen: Counter[str]) -> None:
    """Give each object with a generateName a name of its own, since each would be created."""
    for manifest in manifests:
        if headers.has_made_up_name(manifest.content):
            seen[identity := manifest.identity] += 1
            metadata = manifest.content["metadata"]
            metadata["name"] = headers.made_up_name(metadata["generateName"], seen[identity])


def without_repeats(manifests: list[Manifest]) -> list[Manifest]:
    """Keep one of two equal definitions, and refuse two that differ."""
    kept: dict[tuple[str, str], Manifest] = {}
    for manifest in manifests:
        first = kept.setdefault(key := (manifest.identity, _hooks_of(manifest)), manifest)
        if first is manifest or _says_no_more(manifest, first):
            continue
        if not _says_no_more(first, manifest):
            raise Refused(
                f"{manifest.title} is defined twice, and differently: in {_where(first)} and in {_where(manifest)}. "
                "Give only one of them at a time."
            )
        kept[key] = manifest
    return list(kept.values())


def without_hook_copies(manifests: list[Manifest]) -> list[Manifest]:
    """Leave out a hook that has the name of a lasting object."""
    lasting = {manifest.identity for manifest in manifests if not _hooks_of(manifest)}
    return [manifest for manifest in manifests if not (_hooks_of(manifest) and manifest.identity in lasting)]


def _hooks_of(manifest: Manifest) -> str:
    """A chart may make a passing copy of an object for its hooks, under the same name."""
    annotations = manifest.annotations if isinstance(manifest.annotations, dict) else {}
    return "".join(str(annotations.get(key) or "") for key in ("helm.sh/hook", "argocd.argoproj.io/hook"))


def _says_no_more(one: Manifest, other: Manifest) -> bool:
    if one.kind == "Namespace":  # applications that share one often each define it, and only its labels matter
        labels, others = (dig(found.content, "metadata", "labels") for found in (one, other))
        return isinstance(labels, dict) and isinstance(others, dict) and labels.items() <= others.items()
    return _with_namespace(one) == _with_namespace(other)


def _with_namespace(manifest: Manifest) -> Json:
    return manifest.content | {"metadata": manifest.content["metadata"] | {"namespace": manifest.namespace}}


def _where(manifest: Manifest) -> str:
    return f"{manifest.place} (as {manifest.overlay} builds it)" if manifest.overlay else manifest.place
