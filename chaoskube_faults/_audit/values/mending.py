"""Gives each release one file of values and one set of patches, confirms them together, and describes them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._incidents.shared_rules.changes import NEEDS_SLEEP, Change
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import identity_of, is_modelled
from chaoskube_faults._sources import Manifest, ReadOptions, releases
from chaoskube_faults._sources.helm import values as helm_values
from chaoskube_faults._sources.manifest import ChartRelease
from chaoskube_faults._sources.pod_makers import makes_pods
from chaoskube_faults._sources.repository import Repository
from chaoskube_faults._sources.workspace import Workspace, side_by_side

from .. import fix_folder, fixes, stated_facts
from ..environments import folder_for
from ..findings import FixFile, breaks, measured_facts
from ..fleet import Fleet
from ..predicting import Predicted, with_changes
from . import release_files
from .differences import Rendering, spelled
from .goals import goals_of
from .search import Mending, Search, as_text, joined

_NAMED = 6

type _Mended = list[tuple[Predicted, Mending]]


class _ReleaseFix(NamedTuple):
    search: Search
    mended: _Mended
    values: Json
    patches: list[Change]
    rendering: Rendering  # with the values and the patches, and the new objects beside them


class ChartFixes:
    """The fixes for the charts of one audit. `paths` and `options` are those that it was read with."""

    def __init__(self, fix_dir: Path, paths: Sequence[Path], options: ReadOptions) -> None:
        self._fix_dir, self._paths, self._options = fix_dir, paths, options
        self._files = fix_folder.ReleaseFiles()

    def mend(self, fleet: Fleet, predicted: Sequence[Predicted]) -> Fleet:
        """Put values into the findings' fixes where they can be, and return the fleet with all fixes in force."""
        broken = [found for found in predicted if found.changes and breaks(found.finding)]
        measured = measured_facts(found.finding for found in predicted)
        informed = stated_facts.with_measured(fleet, measured)
        by_release: dict[int, tuple[ChartRelease, list[Predicted]]] = {}
        manifests = {identity_of(one.content): one for one in fleet.manifests if is_modelled(one.content)}
        for found in broken:
            if release := _release_of(_owner_of(found, manifests)):
                by_release.setdefault(id(release), (release, []))[1].append(found)
        if by_release:
            with Workspace(Repository(self._paths, self._options.exclude), self._options) as workspace:
                found_fixes = side_by_side(lambda one: _fix_of(*one, informed, workspace), by_release.values())
            for fix in filter(None, found_fixes):
                self._describe(fix, folder_for(self._fix_dir, fleet.environment))
                fleet = _with_rendering(fleet, fix)
                broken = [one for one in broken if not any(one is found for found, _ in fix.mended)]
        for found in broken:
            if _release_of(owner := _owner_of(found, manifests)) and (described := found.finding["fix"]):
                described["without_value"] = [
                    f"Neither Helm values nor a post-renderer were found that fix {owner.title}. Change its chart by "
                    "hand."
                ]
                described["to_apply"] = f"Make the patch's change by hand in the chart's {owner.template}."
        return with_changes(fleet, (change for found in broken for change in found.changes))

    def write(self) -> list[str]:
        """Write the files, and return what the user should know about them."""
        return self._files.write()

    def _describe(self, fix: _ReleaseFix, folder: Path) -> None:
        release = fix.search.release
        stem = fixes.safe_name(release.namespace, release.name)
        patches = release_files.patch_files(fix.patches, release)
        patch_files = self._files.name_folder(folder, f"{stem}.patches", patches) if patches and fix.patches else []
        values_files = []
        if fix.values:
            text = _comment_on(fix, patch_files) + as_text(fix.values)
            values_files = [self._files.name_file(folder, f"{stem}.values", text)]
        for found, mending in fix.mended:
            described = found.finding["fix"] = fixes.described(mending.changes)
            described["files"] = [*(values_files if mending.values else []), *(patch_files if mending.left else [])]
            described["values"] = mending.values
            described["also_changes"] = list(_also_changed(fix.search, mending))
            described["without_value"] = list(_without_value(fix.search, found, mending))
            described["to_apply"] = " ".join(_how(release, mending, values_files, patch_files))
            if '["sleep", ' in json.dumps(mending.values) and NEEDS_SLEEP not in described["cost"]:
                described["cost"] += f" {NEEDS_SLEEP}"


def _owner_of(found: Predicted, manifests: Rendering) -> Manifest:
    """Return the object that the fix changes first. That of a webhook may belong to another release."""
    patched = (manifests[change.target] for change in found.changes if change.target in manifests)
    return next(patched, manifests[found.workload.identity])


def _release_of(manifest: Manifest) -> ChartRelease | None:
    """A chart that a kustomization renders is mended by the component, as all else in that kustomization."""
    release = manifest.release
    return release if release and (releases.is_of_flux(release) or not manifest.overlay) else None


def _fix_of(release: ChartRelease, broken: list[Predicted], fleet: Fleet, workspace: Workspace) -> _ReleaseFix | None:
    with suppress(Refused):  # it cannot be rendered again, and its findings keep their patches
        search = Search(release, fleet, workspace, goals_of(change for found in broken for change in found.changes))
        mended = [
            (found, mending)
            for found in broken
            if all(change.is_new or change.target in search.original for change in found.changes)
            if (mending := search.mending_of(found.workload, found.finding["incident"])).values or mending.left
        ]
        for number, (found, mending) in enumerate(mended):
            for other in [other for one, other in mended if one.workload is found.workload and one is not found]:
                mending = search.helped_by(other, mending, found.workload, found.finding["incident"])
            mended[number] = found, mending
        return _confirmed(search, mended) or _one_by_one(search, mended)
    return None


def _one_by_one(search: Search, mended: _Mended) -> _ReleaseFix | None:
    """Keep as much as works together, and patch where a finding's values clash with those before it."""
    fix: _ReleaseFix | None = None
    for found, mending in mended:
        kept = fix.mended if fix else []
        clash = dict.fromkeys((goal.key for goal in goals_of(found.changes)), "it clashes with another fix")
        patched = Mending(found.changes, left=found.changes, objections=clash)
        fix = _confirmed(search, [*kept, (found, mending)]) or _confirmed(search, [*kept, (found, patched)]) or fix
    return fix


def _confirmed(search: Search, mended: _Mended) -> _ReleaseFix | None:
    """Render all the values and patches at once, and return them if each finding is then gone and nothing is harmed."""
    values: Json = reduce(joined, (mending.values for _, mending in mended), {})
    if not mended or not (with_values := search.rendered(values)):
        return None
    # One finding's values may spare another's patch. Harm counts only at the end, once all patches are in force.
    remedies = [search.remedy_in(with_values, found.workload, found.finding["incident"]) for found, _ in mended]
    needed = [remedy.changes or remedy.withheld for remedy in remedies]
    mended = [(found, _with_only(one, rest, values)) for (found, one), rest in zip(mended, needed, strict=True)]
    changes = list({(change.target, change.topic): change for _, one in mended for change in one.left}.values())
    besides = search.besides(with_values, goals_of(change for found, _ in mended for change in found.changes))
    if search.objection_to(with_values, besides, *(found.workload for found, _ in mended)):
        return None
    if changes and search.harm_without_patches(values):
        return None
    if not (patched := search.rendered(values, release_files.patches_of(changes, search.release))):
        return None
    whole = {**patched, **{one.target: Manifest(one.content, "a fix") for one in changes if one.is_new}}
    left = (search.remedy_in(whole, found.workload, found.finding["incident"]) for found, _ in mended)
    if any(remedy.changes or remedy.advice for remedy in left):
        return None
    return _ReleaseFix(search, mended, values, changes, whole)


def _with_only(mending: Mending, needed: Sequence[Change], all_values: Json) -> Mending:
    """Keep those of its patches that are still needed. A finding that is then left with nothing rests on the values."""
    own = {(change.target, change.topic) for change in mending.left}
    left = [change for change in needed if (change.target, change.topic) in own]
    return replace(mending, left=left, values=mending.values if mending.values or left else all_values)


def _with_rendering(fleet: Fleet, fix: _ReleaseFix) -> Fleet:
    """Take all objects from the one rendering, since its random passwords and certificates belong together."""
    search, anew = fix.search, dict(fix.rendering)
    manifests = [
        search.with_its_facts(anew.pop(identity_of(one.content), one)) if one.release is search.release else one
        for one in fleet.manifests
    ]
    # A new workload can only be an old one under another random name.
    added = (one for identity, one in anew.items() if identity not in search.original and not makes_pods(one))
    return replace(fleet, manifests=[*manifests, *added])


def _comment_on(fix: _ReleaseFix, patch_files: list[FixFile]) -> str:
    release, lines = fix.search.release, []
    for found, mending in (one for one in fix.mended if one[1].values):
        described = fixes.described(mending.changes)
        lines.append(f"{found.workload.title}: {described['summary']} Cost: {described['cost']}")
        if mending.left:
            lines.append(
                "These values are only a part of that fix. Also apply the patch in the folder "
                f"{Path(patch_files[0]['name']).parent}."
            )
        if also := list(_also_changed(fix.search, mending)):
            lines.append(f"That also changes {listed(also, _NAMED)}.")
    about = f"Values for release {release.name} in {release.namespace}. {_where(release)}"
    return "".join(map(fixes.comment, [about, *_overridden(release, fix.values), *dict.fromkeys(lines)]))


def _where(release: ChartRelease) -> str:
    if not release.asked_by:
        return "Give these values to helm with --values, after your own."
    place = "spec.values" if releases.is_of_flux(release) else "the Helm values"
    return f"Merge these values into {place} of {release.asked_by.title}."


def _overridden(release: ChartRelease, values: Json) -> Iterator[str]:
    pairs, place = helm_values.pairs_in([*release.set_values, *release.set_strings]), "--set"
    if release.asked_by and releases.is_of_flux(release):
        pairs = [
            str(one["targetPath"]) for one in release.asked_by.spec.get("valuesFrom") or () if one.get("targetPath")
        ]
        place = f"spec.valuesFrom of {release.asked_by.title}"
    elif release.asked_by:
        place = f"the parameters of {release.asked_by.title}"
    if keys := [pair.partition("=")[0] for pair in pairs if helm_values.overrides(pair, values)]:
        yield f"Take {', '.join(keys)} out of {place}, since that would override these values."


def _how(release: ChartRelease, mending: Mending, values: list[FixFile], patches: list[FixFile]) -> Iterator[str]:
    if mending.values:
        yield f"The values are in the file {values[0]['name']}. {_where(release)}"
        yield from _overridden(release, mending.values)
    if mending.left:
        folder, subject = Path(patches[0]["name"]).parent, "The rest" if mending.values else "The fix"
        if not releases.is_of_flux(release):
            yield f"{subject} is a patch for kustomize or Flux, in the folder {folder}."
            return
        if not all(change.is_new for change in mending.left):
            yield f"{subject} is a post-renderer, in {folder}/{release_files.POST_RENDERERS}."
        for change in (one for one in mending.left if one.is_new):
            yield f"Deploy {folder}/{fixes.file_of(change)['name']} beside the HelmRelease."


def _also_changed(search: Search, mending: Mending) -> Iterator[str]:
    for identity, path in mending.besides:
        title = f"{identity.kind.lower()}/{identity.name}"
        if path:
            yield f"{spelled(path)} of {title}"
        else:
            yield f"{title} ({'removed' if identity in search.original else 'new'})"


def _without_value(search: Search, found: Predicted, mending: Mending) -> Iterator[str]:
    for goal in goals_of(mending.left):
        template = (
            search.original[goal.target].template
            if goal.target in search.original
            else search.template_of(goal, found.workload)
        )
        verb, place = ("sets", f"in {template}") if goal.path else ("adds", f"for the workload in {template}")
        if objection := mending.objections.get(goal.key):
            yield f"No value of the chart safely {verb} {goal.title} {place}: {objection.rstrip('.')}."
        else:
            yield f"No value of the chart was found that {verb} {goal.title} {place}."
