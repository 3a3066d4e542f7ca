"""Replaces the workloads that a sandbox has no controller for, such as an Argo Rollout, by their nearest equal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Application, Workload, identity_of, kind_of
from chaoskube_faults._sources import Manifest


class Substituted(NamedTuple):
    manifests: list[Manifest]
    equals: dict[Workload, Manifest]  # what runs in place of each workload that was replaced


def substitute(manifests: Sequence[Manifest], *, single_pods: bool) -> Substituted:
    """With `single_pods`, a bare Pod gets a controller, so that an incident can replace it."""
    application = Application(manifest.content for manifest in manifests)
    replaced = {
        workload.identity: workload
        for workload in application.workloads
        if (not workload.is_built_in or (single_pods and workload.is_a_single_pod)) and workload.pod.containers
    }
    sources = {workload.template_source.identity for workload in replaced.values()} - replaced.keys()
    idle = {identity for identity in sources if (source := application.workload(identity)) and not source.replicas}
    taken = {workload.identity for workload in application.controllers} - idle
    result = Substituted([], {})
    for manifest in manifests:
        identity = identity_of(manifest.content) if kind_of(manifest.content) else None
        if identity and (workload := replaced.get(identity)):
            content = workload.for_a_sandbox()
            if identity_of(content) in taken:
                name = f"{objects.name_of(content)}-{workload.kind.lower()}"
                content = content | {"metadata": content["metadata"] | {"name": name}}
            manifest = result.equals[workload] = replace(manifest, content=content)
        if identity not in idle:
            result.manifests.append(manifest)
    return result
