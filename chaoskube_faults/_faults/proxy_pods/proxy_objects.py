"""Builds the objects that run a fault's proxies, from the `proxy` part of its record alone."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from chaoskube_faults._inputs.folders import PROXIES
from chaoskube_faults._kube import Json, Resource, kube, objects, record
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.names import RESOLVER_PORT
from chaoskube_shared.record import SECRET_FOLDER, ProxySpec, metadata_for

from . import pod_settings

INDEX_LABEL = "chaoskube-faults/proxy"
WITHOUT_PODS = "-down"  # ends the name of a Service that selects nothing
# GKE's private clusters let the API server reach pods only on this port and on 443, which needs root.
_ADMISSION_PORT = 10250
_SCRATCH = "/dev/shm"  # every pod has it. An emptyDir would make a plain `kubectl drain` refuse the node.

TO_RUN_PROXIES = (
    needs("cluster", "create get delete", kube.CLUSTER_ROLE_BINDINGS)
    | needs("proxy", "create get delete", kube.SERVICE_ACCOUNTS, kube.CONFIG_MAPS, kube.JOBS)
    | needs("proxy", "list watch delete", kube.PODS)
    | needs("proxy", "list watch", kube.EVENTS)
    | needs("proxy", "get", kube.PODS, sub="log")
    | needs("cluster", "get", kube.NODES)
)
TO_OUTLAST_DRAINS = needs("proxy", "create get delete", kube.DAEMON_SETS)  # a role of release 0.1 lacks it


class ApiObject(NamedTuple):
    resource: Resource
    body: Json

    @property
    def path(self) -> str:
        return self.resource.at(self.body["metadata"].get("namespace"), objects.name_of(self.body))


def namespace_for(record_role: Json, proxy: ProxySpec) -> ApiObject:
    metadata: Json = metadata_for(record_role) | {"name": proxy.namespace}
    metadata["labels"]["pod-security.kubernetes.io/enforce"] = "privileged" if proxy.nodes else "restricted"
    return ApiObject(kube.NAMESPACES, {"metadata": metadata})


def supporting_objects(record_role: Json, proxy: ProxySpec, secret_files: dict[str, str]) -> Iterator[ApiObject]:
    name, ns = objects.name_of(record_role), proxy.namespace

    def binding(kind: str, where: str | None) -> Json:
        return {
            "metadata": metadata_for(record_role, where),
            "roleRef": {"apiGroup": kube.ROLES.group, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": ns}],
        }

    yield ApiObject(kube.SERVICE_ACCOUNTS, {"metadata": metadata_for(record_role, ns)})
    yield ApiObject(kube.CLUSTER_ROLE_BINDINGS, binding("ClusterRole", None))
    if (role := proxy.role).ns and role.rules:
        yield ApiObject(kube.ROLES, {"metadata": metadata_for(record_role, role.ns), "rules": role.rules})
        yield ApiObject(kube.ROLE_BINDINGS, binding("Role", role.ns))
    yield ApiObject(
        kube.CONFIG_MAPS, {"metadata": metadata_for(record_role, ns), "immutable": True, "data": own_sources()}
    )
    if proxy.services or proxy.has_secret:
        yield ApiObject(
            kube.SECRETS, {"metadata": metadata_for(record_role, ns), "immutable": True, "stringData": secret_files}
        )
    ports: list[Json] = [{"name": "webhook", "port": 443, "targetPort": _ADMISSION_PORT}]
    if proxy.addon == "dns":
        ports += [{"name": p.lower(), "protocol": p, "port": 53, "targetPort": RESOLVER_PORT} for p in ("UDP", "TCP")]
    for service in proxy.services:
        spec = {
            "selector": {record.FAULT_LABEL: service if service.endswith(WITHOUT_PODS) else name},
            "ports": ports,
            "publishNotReadyAddresses": True,  # it keeps answering while it stops
        }
        yield ApiObject(kube.SERVICES, {"metadata": metadata_for(record_role, ns) | {"name": service}, "spec": spec})


def controller_for(record_role: Json, proxy: ProxySpec, index: int, sources: Json) -> ApiObject:
    """Build the Job or DaemonSet that replaces a dead proxy, to undo its work. `sources` is its ConfigMap's data."""
    metadata = metadata_for(record_role, proxy.namespace, f"-{index}")
    staying = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    labels = metadata["labels"] | {INDEX_LABEL: str(index)}
    pod_metadata = pod_settings.outside_meshes({"labels": labels, "annotations": staying})
    template = {"metadata": pod_metadata, "spec": _pod_spec(objects.name_of(record_role), proxy, index, sources)}
    if proxy.daemon_on:
        # With its node named, a pod heeds no NoSchedule taint, but the DaemonSet would not create it.
        tolerations = [*proxy.tolerations, {"operator": "Exists", "effect": "NoSchedule"}]
        template["spec"] |= {"nodeName": proxy.daemon_on[index], "restartPolicy": "Always", "tolerations": tolerations}
        selector = {key: pod_metadata["labels"][key] for key in (record.FAULT_LABEL, INDEX_LABEL)}
        spec = {"selector": {"matchLabels": selector}, "template": template}
        return ApiObject(kube.DAEMON_SETS, {"metadata": metadata, "spec": spec})
    return ApiObject(kube.JOBS, {"metadata": metadata, "spec": {"backoffLimit": 1000, "template": template}})


def all_objects(record_role: Json, proxy: ProxySpec, secret_files: dict[str, str]) -> list[ApiObject]:
    return [
        *([namespace_for(record_role, proxy)] if proxy.temporary else []),
        *supporting_objects(record_role, proxy, secret_files),
        *(controller_for(record_role, proxy, index, own_sources()) for index in range(proxy.count)),
    ]


def sources_volume(name: str, sources: Json) -> Json:
    items = [{"key": key, "path": key.removesuffix(".py").replace(".", "/") + ".py"} for key in sources]
    return {"configMap": {"name": name, "items": items}}


def _pod_spec(name: str, proxy: ProxySpec, index: int, sources: Json) -> Json:
    host_paths = proxy.variant_of(index).host_paths
    volumes = {"/addons": sources_volume(name, sources)}
    volumes |= {path.at: {"hostPath": {"path": path.path, "type": path.type}} for path in host_paths}
    if proxy.services:
        volumes["/certificates"] = {"secret": {"secretName": name}}
    if proxy.has_secret:
        volumes[SECRET_FOLDER] = {"secret": {"secretName": name}}
    writable = {path.at for path in host_paths if path.writable}
    placement: Json = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    if proxy.avoids:
        # A term's fields take one value each.
        others = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in proxy.avoids]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": others}]}}
        placement["affinity"] = {"nodeAffinity": required}
    if proxy.nodes:
        placement = {"nodeName": proxy.nodes[index], "hostNetwork": proxy.addon == "registry"}
        placement["dnsPolicy"] = "Default"  # the node's resolver, which containerd uses
    security = pod_settings.on_a_node() if proxy.nodes else pod_settings.locked_down(proxy.user)
    processes = {"shareProcessNamespace": True}  # as PID 1, mitmdump would miss a SIGTERM that came while it loads
    if proxy.addon == "runtime":
        security, processes = pod_settings.tracing(), {"hostPID": True}
    container = {
        "name": "proxy",
        "image": proxy.image,
        "imagePullPolicy": "IfNotPresent",  # a successor must start although the registry is under fault
        "command": _command(name, proxy, index, sources),
        "env": [{"name": name, "value": _SCRATCH} for name in ("HOME", "TMPDIR")],
        "resources": proxy.resources,
        "securityContext": security | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": f"v{number}", "mountPath": path, "readOnly": path not in writable}
            for number, path in enumerate(volumes)
        ],
    }
    return {
        **pod_settings.shared_spec(proxy),
        **placement,
        "serviceAccountName": name,
        "restartPolicy": "OnFailure",
        **processes,
        "containers": [container],
        "volumes": [{"name": f"v{number}", **source} for number, source in enumerate(volumes.values())],
    }


def _command(name: str, proxy: ProxySpec, index: int, sources: Json) -> list[str]:
    if (program := f"{proxy.addon}_program.py") in sources:
        return ["python3", f"/addons/{program}", name, str(index)]
    options = [f"confdir={_SCRATCH}/mitmproxy", "upstream_cert=false", "termlog_verbosity=warn"]
    options += [f"fault_record={name}", f"fault_index={index}"]
    if proxy.services:
        options += [f"mode=reverse:https://127.0.0.1:1@{_ADMISSION_PORT}", "block_global=false"]
        options += [f"certs={service}.{proxy.namespace}.svc=/certificates/{service}" for service in proxy.services]
    else:
        options += ["mode=reverse:http://127.0.0.1:1@127.0.0.1:0"]
    return ["mitmdump", "-s", f"/addons/{proxy.addon}_addon.py", *(f"--set={option}" for option in options)]


@cache
def own_sources() -> dict[str, str]:
    """Return the files of proxies/. A ConfigMap's keys cannot hold a slash, so they have a dot in its place."""
    return {
        ".".join(file.relative_to(PROXIES).parts): file.read_text("utf-8") for file in sorted(PROXIES.rglob("*.py"))
    }
