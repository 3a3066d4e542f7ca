"""The files of one release's fix: its values, and the patches for what the chart has no value for."""

from collections.abc import Sequence

import yaml

from chaoskube_faults._incidents.shared_rules.changes import Change
from chaoskube_faults._kube import Json
from chaoskube_faults._sources.manifest import ChartRelease

from .. import fixes
from ..findings import FixFile

POST_RENDERERS = "post-renderers.yaml"


class _Dumper(yaml.SafeDumper):
    """Writes a patch within a file as a block, so that it can be read and edited."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def patches_of(changes: Sequence[Change], release: ChartRelease) -> list[Json]:
    """Return the entries of `patches`. They name no namespace, since most charts leave that to helm."""
    entries = []
    for change in (one for one in changes if not one.is_new):
        namespace, kind, name = change.target
        target = {"kind": kind, "name": name}
        if namespace != release.namespace and change.content["metadata"].get("namespace"):
            target["namespace"] = namespace
        content = {"apiVersion": "", "kind": kind} | change.content | {"metadata": {"name": name}}
        entries.append({"target": target, "patch": _text(list(change.operations) or content)})
    return entries


def patch_files(changes: Sequence[Change], release: ChartRelease) -> list[FixFile]:
    """Return a kustomize component, and the same patches as a post-renderer for Flux, which cannot add objects."""
    patches, new = patches_of(changes, release), [fixes.file_of(one) for one in changes if one.is_new]
    about = fixes.comment(
        f"These patches make the fixes that the chart of release {release.name} in {release.namespace} has no value "
        "for."
    )
    sections = {"resources": [file["name"] for file in new], "patches": patches}
    component = fixes.COMPONENT | {key: entries for key, entries in sections.items() if entries}
    files = [FixFile(name="kustomization.yaml", text=about + _text(component)), *new]
    if patches:
        how = fixes.comment(
            "Add the YAML below to the spec of the release's HelmRelease, after any post-renderers that it has."
        )
        text = about + how + _text({"postRenderers": [{"kustomize": {"patches": patches}}]})
        files.append(FixFile(name=POST_RENDERERS, text=text))
    return files


def _text(content: object) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False)
