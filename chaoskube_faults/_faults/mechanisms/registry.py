"""Runs a registry proxy on each node, and confirms that the node's pulls pass through it."""

import secrets
from dataclasses import replace
from pathlib import PurePosixPath

from chaoskube_faults._faults.lifecycle.mechanism import ProxyLocation
from chaoskube_faults._faults.proxy_pods import pod_settings
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Json, Query, View, kube, objects, pulls, record
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.layout import Layout
from chaoskube_shared.lines import Totals
from chaoskube_shared.registry_rules import ROUTE_CHECK, RegistryRules

from .nodes import NodeSetup, OnNodes, UnsupportedNode

TO_INTERCEPT = needs("proxy", "create", kube.PODS)
_LOG_LAG_SECONDS = 5
_NODE_AUTHORITIES = "/node/etc/ssl/certs"  # where the proxy looks for them
_GKE_POOL = "cloud.google.com/gke-nodepool"


class RegistryProxy(OnNodes):
    rules: RegistryRules

    def __init__(self, location: ProxyLocation, settings: Settings, nodes: list[Json], rules: RegistryRules) -> None:
        folder = settings.containerd_config_path
        self._named_paths = [record.HostPath(path=path, type="Directory") for path in settings.node_paths]
        host_paths = [
            record.HostPath(path=folder, type="Directory", writable=True),
            record.HostPath(path="/etc/ssl/certs", type="Directory", at=_NODE_AUTHORITIES),
            *self._named_paths,
        ]
        super().__init__(
            "registry",
            location,
            replace(rules, spared=[location.image.repository] if location.image.registry == rules.registry else []),
            nodes,
            registry=rules.registry,
            assumed=NodeSetup(host_paths, {"config_path": folder, "base": folder}),
            looks="containerd_config_path" not in settings.model_fields_set,
        )
        self.creates = [
            f"{rules.registry}/hosts.toml under containerd's config_path on each node, until the fault ends"
        ]

    def fit(self, node: Json, layout: Layout) -> NodeSetup:
        _check_layout(node, layout)
        host_paths = [record.HostPath(path=layout.base, type="Directory", writable=True), *self._named_paths]
        host_paths += [
            record.HostPath(path=file, type="File")
            for file in layout.certificates
            if not any(PurePosixPath(file).is_relative_to(named.path) for named in self._named_paths)
        ]
        if bundle := layout.authorities:
            host_paths.append(record.HostPath(path=bundle, type="File", at=f"{_NODE_AUTHORITIES}/ca-certificates.crt"))
        return NodeSetup(host_paths, {"config_path": layout.config_path, "base": layout.base})

    def engage(self, installation: Installation) -> None:
        """Have each kubelet ask for an image that cannot exist, and see the request arrive at the proxy."""

        def unproven() -> dict[int, Totals]:
            return {proxy.index: proxy.totals for proxy in installation.proxies.all() if not proxy.totals.routed}

        checks = {objects.name_of(self._start_check(installation, index)): index for index in unproven()}
        pods = Query(kube.PODS, self.location.namespace, f"{record.FAULT_LABEL}={self.location.name}")
        with View(installation.api, pods, listener=lambda *_: None) as view:

            def failed() -> dict[int, Json]:
                waiting = [pod for pod in view.lists()[0] if checks.get(objects.name_of(pod)) in unproven()]
                ended = [pod for pod in waiting if pulls.pull_error(pod, []) or objects.is_finished(pod)]
                return {checks[objects.name_of(pod)]: pod for pod in ended}

            while unproven():
                if not installation.wait(lambda: not unproven() or failed(), installation.settings.proxy_start_timeout):
                    busy = (
                        "did not get to the test pull that confirms the fault: its kubelet is busy with another pull."
                    )
                    installation.leave_out({index: f"{self.nodes[index]} {busy}" for index in unproven()})
                suspects = failed()
                installation.wait(lambda: not suspects.keys() & unproven(), _LOG_LAG_SECONDS)  # noqa: B023
                installation.leave_out(
                    {
                        index: self._why_unrouted(installation, index, suspects[index], totals)
                        for index, totals in unproven().items()
                        if index in suspects
                    }
                )
        for name in checks:
            installation.api.delete(kube.PODS.at(self.location.namespace, name))

    def _start_check(self, installation: Installation, index: int) -> Json:
        container = {
            "name": "check",
            "image": f"{self.rules.registry}/{ROUTE_CHECK}@sha256:{secrets.token_hex(32)}",
            "securityContext": pod_settings.locked_down(installation.proxy.user),
            "resources": pod_settings.small_resources(installation.settings),
        }
        spec = pod_settings.shared_spec(installation.proxy) | {
            "containers": [container],
            "nodeName": self.nodes[index],
            "hostNetwork": True,  # needs no address, so it starts sooner
            "serviceAccountName": self.location.name,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,  # no container ever starts
        }
        return installation.start_pod(f"-route-{index}", spec)

    def _why_unrouted(self, installation: Installation, index: int, check: Json, totals: Totals) -> str:
        node, registry = self.nodes[index], self.rules.registry
        if objects.is_finished(check):
            return f"{node} rejected the pod that confirms the fault with a test pull: {check['status'].get('message')}"
        if error := totals.upstream_error:
            return f"The fault's proxy pod on {node} cannot reach {registry}: {error}"
        folder = installation.proxy.variant_of(index).rules.get("config_path", self.rules.config_path)
        return (
            f"{node} does not pull from {registry} through the proxy, so its running containerd does not read "
            f"{folder}. If its registry config_path names another folder, set chaoskube_containerd_config_path to that "
            "in the experiment's configuration. If it has none, add one and restart containerd."
        )


def _check_layout(node: Json, layout: Layout) -> None:
    name = objects.name_of(node)
    if layout.problem:
        raise UnsupportedNode(f"containerd's configuration on {name} cannot be read: {layout.problem}")
    if layout.inline_mirrors:
        remedy = f"Replace the `mirrors` in {layout.config_file} with a `config_path` and hosts.toml files."
        if pool := objects.labels_of(node).get(_GKE_POOL):
            remedy = (
                f"Remove those `mirrors`, and give the node pool {pool} `registryHosts` in its containerd "
                "configuration, with gcloud's --containerd-config-from-file. GKE then recreates its nodes."
            )
        raise UnsupportedNode(
            f"containerd on {name} has inline registry `mirrors`, so it reads no hosts.toml. {remedy} Never set both "
            "`mirrors` and `config_path`: containerd would then run no pod."
        )
    if not layout.config_path:
        raise UnsupportedNode(
            f"containerd on {name} has no registry `config_path`, so it reads no hosts.toml. In {layout.config_file}, "
            'set it to "/etc/containerd/certs.d" and restart containerd. In kind, use containerdConfigPatches.'
        )
    is_absent = layout.base != layout.config_path
    if is_absent and len(PurePosixPath(layout.base).parts) < 3:  # the proxy would have to write to all of /etc
        first = PurePosixPath(*PurePosixPath(layout.config_path).parts[:3])
        raise UnsupportedNode(
            f"containerd on {name} reads its hosts.toml files from {layout.config_path}, which does not exist and "
            f"cannot be created from a pod. On that node, run: mkdir {first}"
        )
