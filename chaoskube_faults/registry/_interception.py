"""What every registry fault shares: a proxy on each node, and proof that the node's pulls pass through it."""

import secrets
from collections.abc import Sequence
from typing import Any

from chaoskube_faults._cluster import Json, Query, View, kube, objects, pulls, record
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import full_repository
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._lifecycle import FaultError, guards
from chaoskube_faults._lifecycle.context import Context
from chaoskube_faults._lifecycle.fault import Fault
from chaoskube_faults._lifecycle.findings import counted
from chaoskube_faults._lifecycle.plan import Plan
from chaoskube_faults._lifecycle.proxy_objects import locked_down
from chaoskube_faults._proxies.faultproxy.registry.rules import ROUTE_CHECK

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


def intercept(
    ctx: Context,
    registry: str,
    repositories: Sequence[str],
    node_selector: LabelSelector,
    what: str,
    rules: Json,
    **fields: Any,
) -> Plan:
    settings, nodes = ctx.settings, containerd_nodes(ctx, node_selector)
    names = [objects.name_of(node) for node in nodes]
    patterns = [_pattern(registry, repository) for repository in repositories]
    spared = [settings.proxy_image.repository] * (settings.proxy_image.registry == registry)
    subject = ", ".join(f"{registry}/{pattern}" for pattern in patterns) or registry
    return Plan(
        site=ctx.new_site(),
        summary=f"{subject} {what} on {names[0] if len(names) == 1 else counted(len(names), 'node')}",
        targets=[objects.title_of(node) for node in nodes],
        objections=list(guards.of_nodes(ctx, nodes)),
        addon="registry",
        rules=rules
        | {"registry": registry, "repositories": patterns, "spared": spared}
        | {"config_path": settings.containerd_config_path},
        nodes=names,
        host_paths=[
            {"path": settings.containerd_config_path, "type": "Directory", "writable": True},
            {"path": "/etc/ssl/certs", "type": "Directory", "at": "/node/etc/ssl/certs"},
            *({"path": path, "type": "Directory"} for path in settings.node_paths),
        ],
        engage=lambda fault: _check_route(ctx, fault, registry),
        creates=[f"{settings.containerd_config_path}/{registry}/hosts.toml on each node, until the fault ends"],
        **fields,
    )


def _pattern(registry: str, repository: str) -> str:
    """People also paste whole image names."""
    name = repository.removeprefix(f"{registry}/").strip("/").partition("@")[0].partition(":")[0]
    return name if "*" in name else full_repository(registry, name)


def _check_route(ctx: Context, fault: Fault, registry: str) -> None:
    """Have each kubelet ask for an image that cannot exist, and see the request arrive at the proxy."""
    site, nodes = fault.plan.site, fault.plan.nodes

    def unproven() -> dict[str, Json]:
        totals = {f"{site.name}-route-{proxy.index}": proxy.totals for proxy in fault.proxies.all()}
        return {pod: found for pod, found in totals.items() if not found.get("routed")}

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
        fault.create(kube.PODS, {"spec": spec | {"nodeName": node}}, site.namespace, pod.removeprefix(site.name))
    checks = Query(kube.PODS, site.namespace, f"{record.FAULT_LABEL}={site.name}")
    with View(fault.api, checks, listener=lambda *_: None) as view:

        def failed() -> list[Json]:
            waiting = [pod for pod in view.lists()[0] if objects.name_of(pod) in unproven()]
            return [pod for pod in waiting if pulls.pull_error(pod, []) or objects.is_finished(pod)]

        while unproven():
            moved = fault.wait(lambda: not unproven() or failed(), ctx.settings.proxy_start_timeout)
            suspects = {objects.name_of(pod): pod for pod in failed()}
            if not moved:
                raise FaultError(f"{placed[min(unproven())]} did not get to our test pull: it is busy with another.")
            if not fault.wait(lambda: not suspects.keys() & unproven(), _LOG_LAG_SECONDS):  # noqa: B023
                name = min(suspects.keys() & unproven())
                raise FaultError(_why_unrouted(ctx, placed[name], registry, suspects[name], unproven()[name]))
    for pod in placed:
        fault.api.delete(kube.PODS.at(site.namespace, pod))


_SMALL = {"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "10m", "memory": "16Mi"}}


def _why_unrouted(ctx: Context, node: str, registry: str, pod: Json, totals: Json) -> str:
    if objects.is_finished(pod):
        return f"{node} did not admit the pod that checks its pulls: {pod['status'].get('message')}"
    if error := totals.get("upstream_error"):
        return f"The proxy on {node} cannot reach {registry}: {error}"
    return (
        f"{node} does not pull from {registry} through the proxy. In its containerd configuration, set the registry "
        f'config_path = "{ctx.settings.containerd_config_path}" and restart containerd, or set '
        "chaoskube_containerd_config_path to the folder that it names already."
    )
