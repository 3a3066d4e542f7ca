"""Runs faults that only add API objects or set fields of existing ones.

A small proxy makes the changes and takes them back, so that these faults end without the runner too. It needs no
mitmproxy, and no route from the API server.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism, ProxyLocation
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._kube import Json, Query, Resource, View, objects
from chaoskube_faults._kube.permissions import Needs, Scope, needs
from chaoskube_shared.changes import Addition, Changes, Edit, Target
from chaoskube_shared.lines import Totals
from chaoskube_shared.undo import Delete, RestoreField, UndoStep

from . import TO_GRANT

_CONFIRM_SECONDS = 30


def to_add(scope: Scope, resource: Resource, name: str = "") -> Needs:
    return needs(scope, "create get list watch patch delete", resource, name=name)


def to_edit(scope: Scope, resource: Resource, name: str = "") -> Needs:
    return needs(scope, "get list watch patch", resource, name=name)


def to_change(wanted: Needs) -> Needs:
    """Return what the runner needs for such a fault, since it can grant its proxy only what it may do itself."""
    return wanted | TO_GRANT if any(need.scope == "target" for need in wanted) else wanted


@dataclass(frozen=True)
class Indicator:
    """This picks objects that show an effect. Each counts as one hit, or each name that `subject` gives does."""

    query: Query
    shows: Callable[[Json], object]
    subject: Callable[[Json], str] = lambda item: item["metadata"]["uid"]


class ObjectChanges(Mechanism):
    rules: Changes

    def __init__(
        self, location: ProxyLocation, *, confirmed_by: Indicator | None = None, hits: Iterable[Indicator] = ()
    ) -> None:
        super().__init__("changes", location, Changes())
        self._confirmation = confirmed_by
        self._signs = list(hits)
        self._subjects: set[str] = set()
        self._views: list[View] = []

    def add(self, resource: Resource, ns: str | None, body: Json) -> None:
        """Have the fault create an object, which bears the fault's name."""
        target = self._target(resource, ns, self.location.name, to_add)
        self.rules.additions.append(Addition(target, body))
        self.creates.append(f"{target} in {ns}" if ns else str(target))

    def edit(self, resource: Resource, item: Json, keys: list[str], value: object) -> None:
        """Set a field of `item`, which was just read."""
        target = self._target(resource, item["metadata"].get("namespace"), objects.name_of(item), to_edit)
        self.rules.edits.append(Edit(target, keys, value, objects.field_at(item, keys)))

    def engage(self, installation: Installation) -> None:
        for sign in self._signs:
            self._views.append(
                View(installation.api, sign.query, listener=self._counter(sign, installation)).__enter__()
            )
        self.confirm_change(installation)

    def confirm_change(self, installation: Installation) -> None:
        if not (sign := self._confirmation):
            return
        with View(installation.api, sign.query, listener=lambda *_: installation.proxies.wake()) as view:
            if not installation.wait(lambda: any(map(sign.shows, view.lists()[0])), _CONFIRM_SECONDS):
                raise FaultError(
                    "The fault did not begin, because Kubernetes' controllers did not act on its changes within "
                    f"{_CONFIRM_SECONDS} s. Check that kube-controller-manager is healthy."
                )

    def count(self, totals: Sequence[Totals]) -> int:
        return len(self._subjects)

    def undo_steps(self) -> list[UndoStep]:
        edits = [
            RestoreField(path=e.target.path, keys=e.keys, ours=e.ours, original=e.original) for e in self.rules.edits
        ]
        return [*edits, *(Delete(path=addition.target.path) for addition in self.rules.additions)]

    def close(self) -> None:
        for view in self._views:
            view.close()

    def _counter(self, sign: Indicator, installation: Installation) -> Callable[[Json, bool], None]:
        def notice(item: Json, gone: bool) -> None:
            if not gone and sign.shows(item):
                self._subjects.add(sign.subject(item))
                installation.proxies.announce()

        return notice

    def _target(
        self, resource: Resource, ns: str | None, name: str, wanted: Callable[[Scope, Resource, str], Needs]
    ) -> Target:
        self.grants |= wanted("target" if ns else "cluster", resource, name)
        self.target_ns = ns or self.target_ns
        return Target(api_version=resource.api_version, plural=resource.plural, kind=resource.kind, ns=ns, name=name)
