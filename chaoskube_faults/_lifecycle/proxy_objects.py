"""The objects that run a fault's proxies, built from the `proxy` part of its record alone."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from chaoskube_faults import _proxies
from chaoskube_faults._cluster import Json, Resource, kube, objects, record
from chaoskube_faults._cluster.permissions import as_rules, needs
from chaoskube_faults._inputs.settings import Settings

from .owner import OURS, reference_to
from .plan import Plan

INDEX_LABEL = "chaoskube-faults/proxy"
# GKE's private clusters let the API server reach pods only on this port and on 443, which needs root.
_ADMISSION_PORT = 10250

TO_RUN_PROXIES = (
    needs("cluster", "create get delete", kube.CLUSTER_ROLE_BINDINGS)
    | needs("proxy", "create get delete", kube.SERVICE_ACCOUNTS, kube.CONFIG_MAPS, kube.JOBS)
    | needs("proxy", "list watch delete", kube.PODS)
    | needs("proxy", "list watch", kube.EVENTS)
    | needs("proxy", "get", kube.PODS, sub="log")
    | needs("cluster", "get", kube.NODES)
)

type Typed = tuple[Resource, Json]


def describe_proxy(plan: Plan, settings: Settings) -> Json:
    tolerations = settings.proxy_tolerations
    return {
        "addon": plan.addon,
        "namespace": plan.site.namespace,
        "temporary": plan.site.temporary,
        "nodes": plan.nodes,
        "host_paths": plan.host_paths,
        "services": list(plan.certificates),
        "role": {"ns": plan.target_ns, "rules": as_rules(need for need in plan.grants if need.scope == "target")},
        "image": str(settings.proxy_image),
        "pull_secret": settings.proxy_pull_secret,
        "tolerations": [{"operator": "Exists"}] * bool(plan.nodes) if tolerations is None else tolerations,
        "resources": settings.proxy_resources,
        "undo_seconds": plan.undo_seconds,
    }


def metadata_for(owner: Json, ns: str | None = None, suffix: str = "") -> Json:
    name = objects.name_of(owner)
    labels = OURS | {record.FAULT_LABEL: name}
    return {"name": name + suffix, "namespace": ns, "labels": labels, "ownerReferences": [reference_to(owner)]}


def namespace_for(owner: Json, proxy: Json) -> Typed:
    metadata = metadata_for(owner) | {"name": proxy["namespace"]}
    metadata["labels"]["pod-security.kubernetes.io/enforce"] = "privileged" if proxy["nodes"] else "restricted"
    return kube.NAMESPACES, {"metadata": metadata}


def supporting_objects(owner: Json, proxy: Json, certificates: dict[str, str]) -> Iterator[Typed]:
    name, ns = objects.name_of(owner), proxy["namespace"]

    def binding(kind: str, where: str | None) -> Json:
        return {
            "metadata": metadata_for(owner, where),
            "roleRef": {"apiGroup": kube.ROLES.group, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": ns}],
        }

    yield kube.SERVICE_ACCOUNTS, {"metadata": metadata_for(owner, ns)}
    yield kube.CLUSTER_ROLE_BINDINGS, binding("ClusterRole", None)
    if (role := proxy["role"])["ns"] and role["rules"]:
        yield kube.ROLES, {"metadata": metadata_for(owner, role["ns"]), "rules": role["rules"]}
        yield kube.ROLE_BINDINGS, binding("Role", role["ns"])
    sources = {_key(path): text for path, text in _addon_sources().items()}
    yield kube.CONFIG_MAPS, {"metadata": metadata_for(owner, ns), "immutable": True, "data": sources}
    if proxy["services"]:
        yield kube.SECRETS, {"metadata": metadata_for(owner, ns), "immutable": True, "stringData": certificates}
    for service in proxy["services"]:
        spec = {
            "selector": {record.FAULT_LABEL: name},
            "ports": [{"port": 443, "targetPort": _ADMISSION_PORT}],
            "publishNotReadyAddresses": True,  # it keeps answering while it stops
        }
        yield kube.SERVICES, {"metadata": metadata_for(owner, ns) | {"name": service}, "spec": spec}


def proxy_count(proxy: Json) -> int:
    return len(proxy["nodes"]) or 1


def job_for(owner: Json, proxy: Json, index: int) -> Typed:
    """A Job, so that a proxy that dies has a successor, which undoes its work."""
    metadata = metadata_for(owner, proxy["namespace"], f"-{index}")
    pod_metadata = {
        "labels": metadata["labels"] | {INDEX_LABEL: str(index), "sidecar.istio.io/inject": "false"},
        "annotations": {
            "linkerd.io/inject": "disabled",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        },
    }
    template = {"metadata": pod_metadata, "spec": _pod_spec(objects.name_of(owner), proxy, index)}
    return kube.JOBS, {"metadata": metadata, "spec": {"backoffLimit": 1000, "template": template}}


def all_objects(owner: Json, proxy: Json, certificates: dict[str, str]) -> list[Typed]:
    return [
        *([namespace_for(owner, proxy)] if proxy["temporary"] else []),
        *supporting_objects(owner, proxy, certificates),
        *(job_for(owner, proxy, index) for index in range(proxy_count(proxy))),
    ]


def path_of(resource: Resource, body: Json) -> str:
    return resource.at(body["metadata"].get("namespace"), objects.name_of(body))


def locked_down(user: int) -> Json:
    return {
        "runAsUser": user,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def _pod_spec(name: str, proxy: Json, index: int) -> Json:
    items = [{"key": _key(path), "path": path} for path in _addon_sources()]
    volumes: dict[str, Json] = {"/addons": {"configMap": {"name": name, "items": items}}, "/tmp": {"emptyDir": {}}}
    for path in proxy["host_paths"]:
        volumes[path.get("at", path["path"])] = {"hostPath": {"path": path["path"], "type": path["type"]}}
    writable = {"/tmp", *(path["path"] for path in proxy["host_paths"] if path.get("writable"))}
    options = ["confdir=/tmp/mitmproxy", "upstream_cert=false", "termlog_verbosity=warn"]
    options += [f"fault_record={name}", f"fault_index={index}"]
    if proxy["nodes"]:
        options += ["mode=reverse:http://127.0.0.1:1@127.0.0.1:0"]
        placement = {"nodeName": proxy["nodes"][index], "hostNetwork": proxy["addon"] == "registry"}
        placement["dnsPolicy"] = "Default"  # the node's resolver, which containerd uses
    else:
        volumes["/certificates"] = {"secret": {"secretName": name}}
        options += [f"mode=reverse:https://127.0.0.1:1@{_ADMISSION_PORT}", "block_global=false"]
        options += [
            f"certs={service}.{proxy['namespace']}.svc=/certificates/{service}" for service in proxy["services"]
        ]
        placement = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    container = {
        "name": "proxy",
        "image": proxy["image"],
        "imagePullPolicy": "IfNotPresent",  # a successor must start although the registry is under fault
        "command": ["mitmdump", "-s", f"/addons/{proxy['addon']}_addon.py", *(f"--set={option}" for option in options)],
        "env": [{"name": "HOME", "value": "/tmp"}],
        "resources": proxy["resources"],
        # On a node it must be root, which owns containerd's files and socket.
        "securityContext": locked_down(0 if proxy["nodes"] else 65532) | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": f"v{number}", "mountPath": path, "readOnly": path not in writable}
            for number, path in enumerate(volumes)
        ],
    }
    return placement | {
        "serviceAccountName": name,
        "restartPolicy": "OnFailure",
        "enableServiceLinks": False,
        "shareProcessNamespace": True,  # as PID 1, mitmdump would miss a SIGTERM that came while it loads
        "tolerations": proxy["tolerations"],
        "imagePullSecrets": [{"name": proxy["pull_secret"]}] if proxy["pull_secret"] else [],
        "containers": [container],
        "volumes": [{"name": f"v{number}", **source} for number, source in enumerate(volumes.values())],
    }


@cache
def _addon_sources() -> dict[str, str]:
    folder = Path(_proxies.__file__).parent
    return {file.relative_to(folder).as_posix(): file.read_text("utf-8") for file in sorted(folder.glob("**/*.py"))}


def _key(path: str) -> str:
    return path.replace("/", ".")
