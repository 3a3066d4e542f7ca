"""A namespace on which any fault can be aimed, and the everyday event that meets any fault there."""

import base64
from contextlib import contextmanager

from chaoskube_faults._families import FAMILIES
from chaoskube_faults._kube import Query, kube, objects
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.cluster.control_plane import ADDRESS
from chaoskube_shared.attachments import MARK
from chaoskube_shared.behaviours.service import FIRST_PORT
from chaoskube_shared.names import DNS_LABEL
from chaoskube_shared.pod_sandboxes import NO_SANDBOX_LABEL
from chaoskube_shared.replacement import INJECTED_GRACE_LABEL

from . import mutating_webhook
from .cluster import REGISTRY, on
from .commands import activity
from .servers import http_server

FAULTS = {fault.name: (family.name, fault) for family in FAMILIES.values() for fault in family.faults}
_CLAIM = {
    "storageClassName": "sandbox-csi",
    "accessModes": ["ReadWriteOnce"],
    "resources": {"requests": {"storage": "1Mi"}},
}
_WEB = {"app": "web"}
_ON_A_NODE = {
    "drain_node": {"name": "node-2"},
    "silence_node": {"name": "node-2", "allow": "silence-node"},
    "stall_runtime": {"name": "node-2", "allow": "stall-runtime"},
}
_OWN_ARGUMENTS = _ON_A_NODE | {"stall_api_requests": {"workload": "operator"}}
_MET_BY_LEAVING = ("delay_detachment", "hold_deletion")
# What a resident pod runs to meet these.
MET_BY_A_CALL = dict.fromkeys(["delay_service", "fail_service"], "for _ in 1 2 3; do wget -qO- web; sleep 0.2; done")
MET_BY_A_CALL |= dict.fromkeys(["delay_dns", "fail_dns"], "wget -qO- web")


class Stage:
    def __init__(self, cluster, folder):
        self.cluster, self.ns, self._folder = cluster, cluster.ns, folder

    def fault(self, name, **own):
        """Its arguments are filled in by their names. A new fault with a new required one adds it here."""
        values = {
            "ns": self.ns,
            "label_selector": "app=web",
            "service": "web",
            "workload": "deployment/resident",
            "name": self.ns,  # of the installed webhook
            "registry": REGISTRY,
            "repositories": f"{self.ns}/*",
            "node_selector": on(1),
            "bandwidth": "10MB/s",
            "failure": "not-found",
            "delay": 1,
            "seconds": 45,
            "hold": 0,
        }
        family, definition = FAULTS[name]
        given = {key: value for key, value in values.items() if key in definition.model.model_fields}
        if name == "stall_api_requests":  # its plan reads the workload's service account
            self.cluster.create(kube.SERVICE_ACCOUNTS, "operator")
            self.cluster.workload("operator", replicas=0, serviceAccountName="operator")
        return activity(f"{family}.actions.{name}", **given | _OWN_ARGUMENTS.get(name, {}) | own)

    def prepare(self, fault):
        """For a fault that meets only pods that are there already."""
        if fault in (*_ON_A_NODE, *MET_BY_A_CALL, "hold_deletion"):
            self.cluster.workload("resident", node=2, labels=_WEB | {"version": "resident"})
            self.await_ready("resident")

    def meet(self, fault, name="during"):
        if fault in MET_BY_A_CALL:
            self.cluster.kubectl("exec", "deployment/resident", "--", "sh", "-c", f"{MET_BY_A_CALL[fault]}; true")
            return
        if fault == "stall_api_requests":
            self.cluster.ask_as("operator")
            return
        if fault == "stall_runtime":
            self.cluster.pod(name, node=2)
            return
        self.deploy(name)
        if fault in _MET_BY_LEAVING:
            self.await_ready(name)
            self.cluster.api.delete(kube.DEPLOYMENTS.at(self.ns, name))

    def deploy(self, name):
        """A new replica behind the Service, with an image that no node has and a volume that is yet to be made."""
        self.cluster.publish(self._folder, f"{self.ns}/{name}")
        self.cluster.create(kube.CLAIMS, name, _WEB, spec=_CLAIM)
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
        fields = {"image": f"{self.ns}/{name}:1", "node": 1, "volumes": [volume]}
        fields["container"] = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
        self.cluster.workload(name, labels=_WEB | {"version": name}, **fields)

    def await_ready(self, name):
        self.cluster.until(kube.PODS, lambda pods: any(map(objects.is_ready, pods)), f"version={name}")

    def effects(self):
        """What of a fault can still harm."""
        cluster = self.cluster
        webhooks = {objects.name_of(found): found["webhooks"] for found in cluster.list(kube.MUTATING)}
        added = [
            *cluster.list(kube.PODS, INJECTED_GRACE_LABEL),
            *cluster.list(kube.PODS, DNS_LABEL),
            *cluster.list(kube.PODS, NO_SANDBOX_LABEL),
            *cluster.list(kube.QUOTAS),
            *Query(kube.POLICIES).list(cluster.api),
            *Query(kube.FLOW_SCHEMAS).list(cluster.api),
        ]
        added += [
            node
            for node in cluster.list(kube.NODES)
            if node["spec"].get("unschedulable") or not objects.is_true(node, "Ready")
        ]
        added += [pod for pod in cluster.list(kube.PODS) if pod["metadata"].get("finalizers")]
        added += [found for found in Query(kube.ATTACHMENTS).list(cluster.api) if MARK in str(found)]
        added += [found for found in cluster.list(kube.ENDPOINT_SLICES) if f"'port': {FIRST_PORT}" in str(found)]
        return webhooks, list(map(objects.title_of, added)), cluster.node_files(), cluster.runtime_tracers()


@contextmanager
def stage_in(cluster, folder):
    def answer(request):
        return 200, {"Content-Type": "application/json"}, mutating_webhook.mutate(request.body, request.path)

    authority = Credentials.authority("maintainer")
    with http_server(answer, authority.issue(ADDRESS), cluster.sandbox.control_machine.socket(), ADDRESS) as address:
        bundle = base64.b64encode(authority.certificate_pem.encode()).decode()
        hook = {
            "name": "mutate.example.test",
            "clientConfig": {"url": f"https://{address}/mutate", "caBundle": bundle},
            "rules": [
                {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]}
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.ns}},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        cluster.api.create(kube.MUTATING, {"metadata": {"name": cluster.ns}, "webhooks": [hook]})
        cluster.service()
        try:
            yield Stage(cluster, folder)
        finally:
            cluster.api.delete(kube.MUTATING.at(name=cluster.ns))
