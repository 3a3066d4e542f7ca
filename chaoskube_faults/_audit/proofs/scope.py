"""Works out which of an application's objects can change the result of a replay on one group of workloads. It is pure.

Only the sandbox's own programs are known to read nothing else. A user's program may read or call anything.
"""

import copy
from typing import NamedTuple

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Budget, Workload
from chaoskube_faults._sandbox.stand_ins.rewriting import selects, stand_in
from chaoskube_faults._sources.manifest import WEBHOOK_KINDS, Manifest, dig

from . import twin
from .batches import stated_needs
from .known_programs import runs_known_programs, runs_on_stand_ins
from .placing import Pool
from .simplifying import simplify

_SOME_DIGEST = "sha256:" + "0" * 64


class Scope(NamedTuple):
    """A replay looks at the objects in its sandbox, and at the workloads as they were written."""

    in_sandbox: list[Manifest]
    written: list[Json]


def scope_of(fleet: Fleet, pool: Pool, needs: TwinNeeds) -> Scope | None:
    """Return all that the group's replay can see, or None if that is the whole application."""
    group = pool.group
    if needs.has_real_images or not all(map(runs_known_programs, group)):
        return None
    used = _used_by(fleet, group)
    manifests = twin.manifests_for(fleet, [pool], needs, whole=False, beside=used)
    before = {one.identity: copy.deepcopy(one) for one in manifests}
    images = [container.image for one in filter(runs_on_stand_ins, group) for container in one.pod.all_containers]
    stand_in(manifests, dict.fromkeys([*images, twin.VOLUME_IMAGE, twin.WEBHOOK_IMAGE], _SOME_DIGEST))
    simplify(manifests, before, needs, group)
    namespaces = {one.ns for one in group}
    # A stand-in mounts no ConfigMap. What one says about the ports of a pod is in the stand-in's command by now.
    seen = [one for one in manifests if one.kind != "ConfigMap" and (one.kind != "Namespace" or one.name in namespaces)]
    written = [one.raw for workload in group for one in (workload, workload.autoscaler) if one]
    written += [one.content for one in fleet.manifests if needs.keeps_webhooks and one.kind in WEBHOOK_KINDS]
    return Scope(seen, written)


def _used_by(fleet: Fleet, group: list[Workload]) -> set[str]:
    """Return the identities of the objects in their namespaces that select their pods, or that those name."""
    used = set()
    for workload in group:
        ns, own = workload.ns, fleet.manifest_of(workload)
        used |= {f"Service/{one.ns}/{one.name}" for one in (*workload.services, *stated_needs(workload))}
        used |= {f"PersistentVolumeClaim/{ns}/{claim.name}" for claim in workload.shared_claims}
        used |= {f"ConfigMap/{ns}/{dig(volume, 'configMap').get('name')}" for volume in workload.pod.volumes}
        # A StatefulSet takes over a claim that has the name which it would give its own.
        numbered = tuple(f"{dig(one, 'metadata').get('name')}-{workload.name}-" for one in workload.claim_templates)
        for other in (one for one in fleet.manifests if one.namespace == ns):
            if (
                (other.kind == "Service" and selects(other, own))
                or (other.kind == "PersistentVolumeClaim" and other.name.startswith(numbered))
                or (Budget.describes(other.content) and any(map(Budget(other.content).covers, workload.labels_of_pods)))
            ):
                used.add(other.identity)
    return used
