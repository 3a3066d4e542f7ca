"""Faults on the registry proxy: one on each node, and proof that the node's pulls pass through it."""

import secrets
from dataclasses import replace

from chaoskube_faults._activities.context import Context
from chaoskube_faults._cluster import Json, Query, View, kube, objects, pulls, record
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._lifecycle import FaultError
from chaoskube_faults._lifecycle.mechanism import Mechanism, Site
from chaoskube_faults._lifecycle.outpost import Outpost
from chaoskube_faults._lifecycle.proxy_objects import locked_down
from chaoskube_shared.lines import Totals
from chaoskube_shared.registry_rules import ROUTE_CHECK, RegistryRules

TO_INTERCEPT = needs("proxy", "create", kube.PODS)
_LOG_LAG_SECONDS = 5


def containerd_nodes(ctx: Context, selector: LabelSelector) -> list[Json]:
    """The chosen nodes, if a proxy can run on them."""
    if ns := ctx.standing_namespace:
        level = objects.labels_of(ctx.namespace(ns)).get("pod-security.kubernetes.io/enforce", "privileged")
        if level != "privileged":
            raise Refused(
                f"The namespace {ns} enforces the {level} Pod Security level, and proxies on nodes need `privileged`. "
                "Relabel it, or set chaoskube_proxy_namespace."
            )
    nodes = ctx.ready_nodes(selector)
    for node in nodes:
        if not (runtime := node["status"]["nodeInfo"]["containerRuntimeVersion"]).startswith("containerd:"):
            raise Refused(
                f"{objects.title_of(node)} runs {runtime}, and registry faults need containerd's hosts.toml. "
                "Set node_selector to nodes that run containerd."
            )
    return nodes


class RegistryProxy(Mechanism):
    rules: RegistryRules

    def __init__(self, site: Site, settings: Settings, nodes: list[Json], rules: RegistryRules) -> None:
        own_image, folder = settings.proxy_image, settings.containerd_config_path
        spared = [own_image.repository] if own_image.registry == rules.registry else []
        super().__init__("registry", site, replace(rules, spared=spared, config_path=folder))
        self.nodes = [objects.name_of(node) for node in nodes]
        self.host_paths = [
            record.HostPath(path=folder, type="Directory", writable=True),
            record.HostPath(path="/etc/ssl/certs", type="Directory", at="/node/etc/ssl/certs"),
            *(record.HostPath(path=path, type="Directory") for path in settings.node_paths),
        ]
        self.creates = [f"{folder}/{rules.registry}/hosts.toml on each node, until the fault ends"]

    def engage(self, outpost: Outpost) -> None:
        _check_route(outpost, self.site, self.nodes, self.rules.registry)


def _check_route(outpost: Outpost, site: Site, nodes: list[str], registry: str) -> None:
    """Have each kubelet ask for an image that cannot exist, and see the request arrive at the proxy."""

    def unproven() -> dict[str, Totals]:
        totals = {f"{site.name}-route-{proxy.index}": proxy.totals for proxy in outpost.proxies.all()}
        return {pod: found for pod, found in totals.items() if not found.routed}

    image = f"{registry}/{ROUTE_CHECK}@sha256:{secrets.token_hex(32)}"
    spec = {
        "containers": [
            {"name": "check", "image": image, "securityContext": locked_down(65532), "resources": _SMALL},
        ],
        "hostNetwork": True,  # needs no address, so it starts sooner
        "serviceAccountName": site.name,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,  # no container ever starts
        "tolerations": [{"operator": "Exists"}],
    }
    placed = {pod: nodes[int(pod.rpartition("-")[2])] for pod in unproven()}
    for pod, node in placed.items():
        outpost.create(kube.PODS, {"spec": spec | {"nodeName": node}}, site.namespace, pod.removeprefix(site.name))
    checks = Query(kube.PODS, site.namespace, f"{record.FAULT_LABEL}={site.name}")
    with View(outpost.api, checks, listener=lambda *_: None) as view:

        def failed() -> list[Json]:
            waiting = [pod for pod in view.lists()[0] if objects.name_of(pod) in unproven()]
            return [pod for pod in waiting if pulls.pull_error(pod, []) or objects.is_finished(pod)]

        while unproven():
            moved = outpost.wait(lambda: not unproven() or failed(), outpost.settings.proxy_start_timeout)
            suspects = {objects.name_of(pod): pod for pod in failed()}
            if not moved:
                raise FaultError(f"{placed[min(unproven())]} did not get to our test pull: it is busy with another.")
            if not outpost.wait(lambda: not suspects.keys() & unproven(), _LOG_LAG_SECONDS):  # noqa: B023
                name = min(suspects.keys() & unproven())
                raise FaultError(
                    _why_unrouted(outpost.settings, placed[name], registry, suspects[name], unproven()[name])
                )
    for pod in placed:
        outpost.api.delete(kube.PODS.at(site.namespace, pod))


_SMALL = {"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "10m", "memory": "16Mi"}}


def _why_unrouted(settings: Settings, node: str, registry: str, pod: Json, totals: Totals) -> str:
    if objects.is_finished(pod):
        return f"{node} did not admit the pod that checks its pulls: {pod['status'].get('message')}"
    if error := totals.upstream_error:
        return f"The proxy on {node} cannot reach {registry}: {error}"
    return (
        f"{node} does not pull from {registry} through the proxy. In its containerd configuration, set the registry "
        f'config_path = "{settings.containerd_config_path}" and restart containerd, or set '
        "chaoskube_containerd_config_path to the folder that it names already."
    )
