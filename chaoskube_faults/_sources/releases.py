"""Renders a release again, with more values and patches, as helm, Flux or Argo CD would."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import checks, repeats
from .flux import helm_releases
from .helm import rendering, values
from .kustomize import building
from .kustomize.staging import Additions
from .manifest import HELM_RELEASE, ChartRelease, ChartValues, Json, Manifest
from .workspace import Workspace


def is_of_flux(release: ChartRelease) -> bool:
    return bool(release.asked_by and release.asked_by.kind == HELM_RELEASE)


def render_with(
    release: ChartRelease, workspace: Workspace, more: ChartValues, patches: Sequence[Json] = ()
) -> list[Manifest]:
    """Return its objects. `patches` are as a kustomization lists them. A --set of one of the new values is left out."""
    added = values.mapping_of(more)
    reading = rendering.render(
        replace(
            release,
            values=(*release.values, more),
            set_values=tuple(pair for pair in values.pairs_in(release.set_values) if not values.overrides(pair, added)),
            set_strings=tuple(one for one in values.pairs_in(release.set_strings) if not values.overrides(one, added)),
        ),
        workspace,
    )
    if release.asked_by and is_of_flux(release):
        helm_releases.post_render(reading, release.asked_by, workspace, patches)
    manifests = repeats.without_hook_copies(reading.manifests)
    if patches and not is_of_flux(release):
        names = {entry["target"]["name"] for entry in patches}  # kustomize takes long over the rest
        additions = Additions(manifests[0], {"patches": list(patches)}, [one for one in manifests if one.name in names])
        manifests = [one for one in manifests if one.name not in names]
        manifests += building.build(Path(), workspace, set(), additions).manifests
    return [checks.checked(manifest.placed_in(release.namespace)) for manifest in manifests]
