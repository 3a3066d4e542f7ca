"""Ends a fault and verifies that nothing is left, from its record alone: on any machine, even without proxies."""

import time
from collections.abc import Callable
from contextlib import suppress

from chaoskube_faults._faults.proxy_pods import proxy_objects
from chaoskube_faults._faults.proxy_pods.proxies import index_of, is_running, pods_of
from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, objects, record, tolerating, wait_until
from chaoskube_shared.undo import NotYet, take_steps
from chaoskube_shared.view import RETRY_SECONDS

from . import namespaces

_TAKE_OVER_SECONDS = 20  # a proxy that runs but has not finished by then may be cut off from the API server
_RELAUNCH_SECONDS = 5


class _BeyondUs(Exception):
    """No further try can help."""


def _what_to_do(error: Exception, command: str) -> str:
    if isinstance(error, NotYet) and error.remedy:
        return f"To get past that, run: {error.remedy} && {command}"
    if isinstance(error, _BeyondUs):
        return f"With that release, run: {command}"
    if isinstance(error, ApiError) and error.status in (401, 403):
        return f"With credentials that have that permission, run: {command}"
    return f"Once that is fixed, run: {command}"


class Cleanup:
    def __init__(self, api: Api, record_role: Json, written: record.Record, timeout: float) -> None:
        self.api = api
        self.record_role = record_role
        self.notes: set[str] = set()
        self._record = written
        self._began = time.monotonic()
        self._deadline = self._began + timeout + (written.proxy.undo_seconds if written.proxy else 0)
        self._relaunched = 0.0

    def undo(self) -> list[str]:
        """Undo the fault, and return what could not be undone. Then the record stays, and the proxies keep trying."""
        return self._persist(self._undo, f"chaoskube-faults cleanup {self._record.name}")

    def remove_objects(self) -> list[str]:
        """Remove the fault's own objects, and return what is left.

        The record has gone, so `cleanup` cannot find those.
        """
        if not self._record.proxy:
            return []
        made = proxy_objects.all_objects(self.record_role, self._proxy, {})
        kinds = ",".join(sorted({"pods", *(resource.plural for resource, _ in made)}))
        return self._persist(
            self._remove_objects, f"kubectl delete {kinds} -A -l {record.FAULT_LABEL}={self._record.name}"
        )

    @property
    def _proxy(self) -> record.ProxySpec:
        assert self._record.proxy
        return self._record.proxy

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _persist(self, attempt: Callable[[], None], command: str) -> list[str]:
        while True:
            try:
                attempt()
                return []
            except (ApiError, NotYet, _BeyondUs) as error:
                forbidden = isinstance(error, ApiError) and error.status in (401, 403)
                if forbidden or isinstance(error, _BeyondUs) or self._seconds_left <= 0:
                    return [f"{self._record.name}: {error}. {_what_to_do(error, command)}"]
                time.sleep(RETRY_SECONDS)

    def _undo(self) -> None:
        if not self._record.proxy:
            return self._remove_fixtures()
        self.api.delete(self._record.path)
        queries = (
            Query.named(kube.CLUSTER_ROLES, self._record.name),
            pods_of(self._record.name, self._proxy.namespace),
        )
        with View(self.api, *queries) as view:
            for record_roles, pods in view.states(self._seconds_left):
                if not (pending := record.pending_proxies(record_roles[0]) if record_roles else []):
                    # Idempotent. It verifies the proxies' work, and catches what we changed while they undid theirs.
                    return take_steps(self.api, self._record.undo, self.notes)
                self._help(pending, pods)
        if nodes := self._proxy.nodes:
            names = ", ".join(nodes[index] for index in pending)
            raise NotYet(
                f"its changes to {names} are not undone, since the fault's pod does not run there or cannot reach the "
                "API server"
            )
        return self._take_over([])  # a last try, which names what is in the way

    def _take_over(self, pods: list[Json]) -> None:
        take_steps(self.api, self._record.undo, self.notes)
        if not (gap := self._record.beyond_us):
            record.release(self.api, self._record, 0)
        elif not pods:
            raise _BeyondUs(f"this version of chaoskube-faults has undone all that it can, but {gap}")

    def _help(self, pending: list[int], pods: list[Json]) -> None:
        if self._proxy.nodes:
            coming = {index_of(pod) for pod in pods if not objects.is_finished(pod) and not objects.is_terminating(pod)}
            coming |= {index_of(pod) for pod in pods if is_running(pod)}
            if time.monotonic() - self._relaunched > _RELAUNCH_SECONDS:
                for index in pending:
                    overdue = time.monotonic() - self._began > _RELAUNCH_SECONDS
                    if index not in coming or overdue:
                        self._relaunched = time.monotonic()
                        self._revive(index, has_pod=index in coming)
        elif not any(map(is_running, pods)) or time.monotonic() - self._began > _TAKE_OVER_SECONDS:
            self._take_over(pods)

    def _revive(self, index: int, *, has_pod: bool) -> None:
        """Start a proxy again, with all that it needs, since only a pod on the node can restore its files."""
        node = self._proxy.nodes[index]
        if not self.api.find(kube.NODES.at(name=node)):
            self.notes.add(
                f"The node {node} left the cluster during the fault, so it was not checked that the files which the "
                "fault changed there are restored."
            )
            record.release(self.api, self._record, index)
            return
        wanted = list(proxy_objects.supporting_objects(self.record_role, self._proxy, {}))
        if not self.api.find(kube.NAMESPACES.at(name=self._proxy.namespace)):
            wanted.insert(0, proxy_objects.namespace_for(self.record_role, self._proxy))
        if not has_pod:
            # Another release may have started the fault. Its own code then undoes it.
            kept = self.api.find(kube.CONFIG_MAPS.at(self._proxy.namespace, self._record.name))
            sources = kept["data"] if kept else proxy_objects.own_sources()
            wanted.append(controller := proxy_objects.controller_for(self.record_role, self._proxy, index, sources))
            self.api.delete(controller.path)
        for resource, body in wanted:
            with tolerating(403, 409):  # 403: the namespace is on its way out, and is made anew once it has gone
                self.api.create(resource, body)

    def _remove_objects(self) -> None:
        """Delete the fault's objects, and wait until they have gone. Garbage collection would do so too, but later."""
        everything = proxy_objects.all_objects(self.record_role, self._proxy, {})
        for made in reversed(everything):
            self.api.delete(made.path)
        ns = self._proxy.namespace
        pods = Query(kube.PODS, ns, f"{record.FAULT_LABEL}={self._record.name}")
        for pod in pods.list(self.api):
            self.api.delete(kube.PODS.at(ns, objects.name_of(pod)))
        self._await_gone(pods)
        namespace = self.api.find(kube.NAMESPACES.at(name=ns))
        if namespace and objects.labels_of(namespace).get(record.FAULT_LABEL) == self._record.name:
            namespaces.await_removal(self.api, ns, self._seconds_left)
        self._await_gone(Query.named(kube.CLUSTER_ROLES, self._record.name))
        for made in everything:
            if self.api.find(made.path):
                raise NotYet(f"{made.resource.kind} {objects.name_of(made.body)} is still there")

    def _remove_fixtures(self) -> None:
        with suppress(NotYet):
            # In the foreground, the record goes only when the workloads' last pod has gone.
            self.api.delete(self._record.path, propagationPolicy="Foreground")
            return self._await_gone(Query.named(kube.CLUSTER_ROLES, self._record.name))
        raise NotYet("some of the experiment's temporary objects, or their pods, are still there")

    def _await_gone(self, query: Query) -> None:
        if not wait_until(self.api, query, lambda found: not found, self._seconds_left):
            raise NotYet(f"{', '.join(map(objects.title_of, query.list(self.api)))} is still there")
