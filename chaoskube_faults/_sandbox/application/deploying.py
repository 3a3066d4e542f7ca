"""The steps from manifests to a running application."""

import time

from chaoskube_faults._kube import Json, Query, kube, objects, tolerating
from chaoskube_faults._sandbox.sizing import capacity
from chaoskube_faults._sandbox.sizing.node_labels import choose_labels
from chaoskube_faults._sources.manifest import Manifest, dig
from chaoskube_faults._sources.pod_makers import makes_pods

from ..boot import Sandbox
from ..options import Options
from ..stand_ins.rewriting import is_served_by_stand_ins
from . import image_sources, supplies
from .applying import Applier
from .notes import Notes, Tell, group
from .order import API_SERVICE, Stage, in_stage, stage_of
from .substitutes import substitute
from .waiting import wait_for


def deploy(sandbox: Sandbox, options: Options, tell: Tell) -> None:
    """A workload that does not get Ready is only a warning: the command may be about to provide what it lacks."""
    if options.application.manifests:
        _Deployment(sandbox, options, tell).run()


class _Deployment:
    def __init__(self, sandbox: Sandbox, options: Options, tell: Tell) -> None:
        self._sandbox = sandbox
        self._options = options
        self._tell = tell
        self._applier = Applier(sandbox.api)
        self._notes = Notes(skipped=group("of the input,", options.application.skipped))
        self._manifests, equals = substitute(options.application.manifests, single_pods=False)
        self._notes.changed += group(
            "since the sandbox lacks their controller, a Deployment runs in place of", (one.title for one in equals)
        )
        self._missing_images: set[str] = set()
        self._seconds_left = options.wait
        self._problems: list[str] = []

    def run(self) -> None:
        self._drop_replaced()
        self._skip("hooks that do not run at installation:", [m for m in self._manifests if stage_of(m) is Stage.NEVER])
        self._lay_foundation()
        self._missing_images = image_sources.provide(
            self._sandbox, self._manifests, self._options, self._notes, self._tell
        )
        self._options.adapt(self._manifests)
        image_sources.preload(
            self._sandbox, self._manifests, self._missing_images, everything=self._options.caches_images
        )
        self._fit()
        settings = in_stage(self._manifests, Stage.SETTINGS)
        self._supply_for(settings)
        self._apply(settings)
        self._run_hooks(Stage.EARLY_HOOKS)
        self._supply_for(self._manifests)  # only now, since a hook may make a Secret
        self._options.hold_back(self._manifests)
        workloads = self._apply(in_stage(self._manifests, Stage.WORKLOADS))
        self._notes.tell(self._tell)
        self._wait(workloads)
        self._apply(in_stage(self._manifests, Stage.WEBHOOKS))
        self._run_hooks(Stage.LATE_HOOKS)
        if self._problems:
            self._tell("\n  ".join(["Warning: these workloads are not Ready:", *self._problems]))
        elif workloads and self._options.wait:
            self._tell(f"All workloads are Ready ({len(workloads)}).")

    def _lay_foundation(self) -> None:
        foundation = in_stage(self._manifests, Stage.FOUNDATION)
        self._apply([manifest for manifest in foundation if self._applier.serves(manifest)])
        self._applier.await_definitions()
        unserved = [manifest for manifest in self._manifests if not self._applier.serves(manifest)]
        self._warn_of_absent_pods(unserved)
        kinds = (f"{manifest.content['kind']} ({manifest.content['apiVersion']})" for manifest in unserved)
        self._notes.skipped += group("kinds that the sandbox does not serve:", kinds)
        self._drop(unserved)
        namespaces = {manifest.name for manifest in foundation if manifest.kind == "Namespace"}
        for name in sorted({manifest.namespace for manifest in self._manifests} - namespaces):
            if self._applier.supply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}):
                self._notes.supplied.append(f"namespace/{name}")
                namespaces.add(name)
        self._applier.await_namespaces(namespaces)

    def _drop_replaced(self) -> None:
        """Of two paths that define one object, the later counts."""
        last = {(manifest.identity, stage_of(manifest)): manifest for manifest in self._manifests}
        replaced = [m for m in self._manifests if last[m.identity, stage_of(m)].content != m.content]
        self._notes.skipped += group("what a later path defines again:", (f"{m.title} in {m.place}" for m in replaced))
        self._drop(replaced)

    def _warn_of_absent_pods(self, unserved: list[Manifest]) -> None:
        """Name all that would run pods in a real cluster and runs none here, however long the list."""
        lines = [omission.reason for omission in self._options.application.omissions]
        lines += [f"{m.title} from {m.place}: the sandbox does not serve {m.kind}" for m in unserved if makes_pods(m)]
        if self._options.images == "stand-in":
            served = [m for m in self._manifests if m.kind.count(".") > 1 and self._applier.serves(m)]
            idle = filter(makes_pods, served)
            lines += [f"{m.title} from {m.place}: its operator's real image does not run" for m in idle]
        if lines:
            self._tell("\n  ".join(["Warning: these parts of the application will not run:", *lines]))

    def _fit(self) -> None:
        manifests, notes, api = self._manifests, self._notes, self._sandbox.api
        nodes = Query(kube.NODES).list(api)
        present = {objects.name_of(node): objects.labels_of(node) for node in nodes}
        added: set[str] = set()
        for name, labels in choose_labels(manifests, present).items():
            with tolerating(422):  # a bad label is reported for the manifest that has it
                api.patch(kube.NODES.at(name=name), {"metadata": {"labels": labels}})
                added |= labels.keys() - present[name].keys()
        notes.supplied += self._options.added_capacity() + group("the node labels", sorted(added))
        notes.changed += capacity.shrink_requests(manifests, nodes[0]["status"]["allocatable"], len(nodes))
        notes.changed += group("no requests for", capacity.drop_other_resources(manifests))
        notes.changed += group("lower user and group ids in", capacity.lower_ids(manifests))
        notes.changed += group("the sandbox's provisioner for", supplies.adopt_storage_classes(manifests))
        # One that does not answer would keep every namespace from being deleted.
        apis = [manifest for manifest in manifests if manifest.kind == API_SERVICE]
        silent = [api for api in apis if is_served_by_stand_ins(dig(api.spec, "service"), manifests)]
        self._skip("APIs whose real server does not run:", silent)

    def _supply_for(self, users: list[Manifest]) -> None:
        missing = supplies.missing_objects(users, self._manifests)
        made = [manifest.title for manifest in missing if self._applier.supply(manifest.content)]
        self._notes.supplied += group("placeholders for", made)

    def _run_hooks(self, stage: Stage) -> None:
        for hook in in_stage(self._manifests, stage):
            self._supply_for([hook])
            self._wait(self._apply([hook]))

    def _apply(self, manifests: list[Manifest]) -> list[Json]:
        return [self._applier.apply(manifest) for manifest in manifests]

    def _wait(self, workloads: list[Json]) -> None:
        if workloads and self._options.wait:
            began = time.monotonic()
            self._problems += wait_for(self._sandbox.api, workloads, self._missing_images, max(self._seconds_left, 0))
            self._seconds_left -= time.monotonic() - began

    def _skip(self, why: str, manifests: list[Manifest]) -> None:
        self._notes.skipped += group(why, (manifest.title for manifest in manifests))
        self._drop(manifests)

    def _drop(self, manifests: list[Manifest]) -> None:
        dropped = set(map(id, manifests))
        self._manifests = [manifest for manifest in self._manifests if id(manifest) not in dropped]
