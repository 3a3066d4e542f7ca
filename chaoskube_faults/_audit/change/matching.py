"""Tells which object of the base became which, although files, folders and whole environments may have moved."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from chaoskube_faults._sources import Manifest, Reading
from chaoskube_faults._sources.manifest import OtherChartVersion


class Placed[T](NamedTuple):
    environment: str | None
    item: T


class Pair[T](NamedTuple):
    before: Placed[T] | None
    after: Placed[T] | None


def paired[T](
    before: Sequence[Placed[T]],
    after: Sequence[Placed[T]],
    key_of: Callable[[T], Hashable],
    likeness: Callable[[T, T], tuple[bool, ...]],
    lasting: set[str | None],
) -> list[Pair[T]]:
    """Pair each item once at most, so that a copy in a new environment is new.

    An item that goes from one of the `lasting` environments to another is new there as well.
    """
    rivals: dict[Hashable, tuple[list[Placed[T]], list[Placed[T]]]] = {}
    for side, items in enumerate((before, after)):
        for placed in items:
            rivals.setdefault(key_of(placed.item), ([], []))[side].append(placed)
    pairs: list[Pair[T]] = []
    for olds, news in rivals.values():
        possible = [
            (old.environment == new.environment, likeness(old.item, new.item), -first, -second)
            for first, old in enumerate(olds)
            for second, new in enumerate(news)
            if old.environment == new.environment or not {old.environment, new.environment} <= lasting
        ]
        gone, come = dict(enumerate(olds)), dict(enumerate(news))
        for *_, first, second in sorted(possible, reverse=True):
            if -first in gone and -second in come:
                pairs.append(Pair(gone.pop(-first), come.pop(-second)))
        pairs += [*(Pair(old, None) for old in gone.values()), *(Pair(None, new) for new in come.values())]
    return pairs


def lasting_in(before: Sequence[Reading], after: Sequence[Reading]) -> set[str | None]:
    return {one.environment for one in before} & {one.environment for one in after}


def paired_objects(before: Sequence[Reading], after: Sequence[Reading]) -> list[Pair[Manifest]]:
    def likeness(old: Manifest, new: Manifest) -> tuple[bool, ...]:
        return old.name == new.name, old.overlay == new.overlay, old.file == new.file, old.content == new.content

    olds, news = ([Placed(one.environment, item) for one in side for item in one.manifests] for side in (before, after))
    return paired(olds, news, _key_of, likeness, lasting_in(before, after))


def _key_of(manifest: Manifest) -> Hashable:
    """A Job cannot be updated, so charts give it a new name with each version."""
    if manifest.kind == "Job.batch":
        return manifest.namespace, *(container["name"] for container in manifest.containers)
    return manifest.identity


def differs(pair: Pair[Manifest]) -> bool:
    before, after = pair
    return not before or not after or before.item.content != after.item.content or is_another_version(pair)


def is_touched(pair: Pair[Manifest]) -> bool:
    """Tell whether it differs, or may have other objects beside it since it is in another environment."""
    return differs(pair) or len({one.environment for one in pair if one}) > 1


def is_another_version(pair: Pair[Manifest]) -> bool:
    """Tell whether the base was rendered from another version of its chart than it asked for, and now asks for."""
    before, after = pair
    return bool(before and after and _versions_in(before.item) - _versions_in(after.item))


def _versions_in(manifest: Manifest) -> set[tuple[str, str, str]]:
    return {sentence.versions for sentence in manifest.assumes if isinstance(sentence, OtherChartVersion)}
