"""Sorts roots into environments: the sets of objects that one cluster would have together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import repeats
from .exports import as_written
from .headers import has_made_up_name
from .manifest import Manifest, Reading
from .pod_makers import makes_pods
from .roots import Root

type Groups = dict[Path, list[Root]]


def grouped(top: Path, roots: list[Root], *, is_applied: bool = False) -> Groups:
    """Give each overlay and cluster a group. The other roots share that of `top`, as far as they fit together."""
    groups: Groups = {}
    for root in roots:
        if root.environment:
            groups.setdefault(root.environment, []).append(root)
    rest = [root for root in roots if not root.environment]
    if len(groups) == 1:  # what lies beside a lone overlay, such as its Namespace, is for the same cluster
        ((path, own),) = groups.items()
        runs_pods = any(makes_pods(manifest) for root in rest for manifest in root.reading.manifests)
        if (is_applied or not runs_pods) and not overlap([own, *([root] for root in rest)]):
            return {path: own + rest}
    for path, some in _split(top, rest).items() if rest else ():
        groups.setdefault(path, []).extend(some)
    return groups


def joined(by_path: dict[Path, Groups]) -> Groups:
    """Paths that are given together belong together. One that fits with all environments is added to each."""
    every = [(place, roots) for groups in by_path.values() for place, roots in groups.items()]
    shared = [
        roots
        for groups in by_path.values()
        for roots in groups.values()
        if len(groups) == 1 and not any(root.environment for root in roots)
    ]
    if overlap([roots for _, roots in every]):
        shared = [one for one in shared if not any(overlap([one, other]) for _, other in every if other is not one)]
    result: Groups = {}
    for place, roots in every:
        if not any(roots is one for one in shared):
            result.setdefault(place, []).extend(roots)
    common = [root for roots in shared for root in roots]
    return {place: roots + common for place, roots in result.items()} or {place: common for place, _ in every[:1]}


def _split(folder: Path, roots: list[Root]) -> Groups:
    if not overlap([[root] for root in roots]):
        return {folder: roots}
    children: Groups = {}
    for root in roots:
        children.setdefault(folder.joinpath(*root.path.relative_to(folder).parts[:1]), []).append(root)
    inner = {child: {child: some} if child == folder else _split(child, some) for child, some in children.items()}
    groups = {path: some for split in inner.values() for path, some in split.items()}
    # What is left of each sub-folder stays together, unless those define the same object.
    remainders = [groups[child] for child in children if child in groups]
    if not overlap(remainders):
        groups = {path: some for path, some in groups.items() if path not in children}
        groups[folder] = [root for some in remainders for root in some]
    return groups


def overlap(groups: list[list[Root]]) -> bool:
    """Tell whether two of them define the same workload, even alike, or any other object differently."""
    seen: dict[object, tuple[int, Manifest]] = {}
    for number, roots in enumerate(groups if len(groups) > 1 else ()):
        for manifest in (manifest for root in roots for manifest in root.reading.manifests):
            where, first = seen.setdefault((manifest.cluster, repeats.key_of(manifest)), (number, manifest))
            if where != number and not has_made_up_name(manifest.content):
                is_shared = manifest.kind.startswith(("Namespace", "CustomResourceDefinition."))
                if makes_pods(manifest) or (not is_shared and repeats.differ(first, manifest)):
                    return True
    return False


def readings_of(path: Path, roots: list[Root], generated: Counter[str], *, is_named: bool) -> Iterator[Reading]:
    """Join a group's roots, with one reading for each cluster that they send objects to.

    Two definitions of one object are refused in a path that the user named. Deeper down, they must not end the audit.
    """
    whole = Reading()
    for root in roots:
        whole.add(root.reading)
    repeats.number_generated(whole.manifests, generated)
    by_cluster: dict[str | None, list[Manifest]] = {}
    for manifest in whole.manifests:
        by_cluster.setdefault(manifest.cluster, []).append(manifest)
    running = [cluster for cluster, some in by_cluster.items() if any(map(makes_pods, some))]
    if len(running) < 2:  # the others hold only what Flux or Argo CD itself needs
        by_cluster = {None: by_cluster[running[0]] if running else whole.manifests}
    is_strict = is_named and all(root.path == path and not root.has_installers for root in roots)
    for cluster, manifests in by_cluster.items():
        reading = as_written(replace(whole, manifests=manifests, assumes=list(dict.fromkeys(whole.assumes))))
        reading.manifests = repeats.without_repeats(reading.manifests, None if is_strict else reading.omissions)
        reading.environment = f"{path} ({cluster})" if cluster else str(path)
        yield reading
        whole = Reading(assumes=whole.assumes)  # what was left out is told once
