"""The programs, each with its manifests and its incident. No verdict is written here, since the truth is measured.

Each has a namespace of its own, where callers ask the Service `web`. Unless an entry says otherwise, a server has two
pods, a readiness probe, a preStop pause of 5 s and a budget of `maxUnavailable: 1`.
"""

from typing import NamedTuple

import yaml

from .images import REGISTRY

ROLLOUT, DRAIN = "rollout", "node-drain"
_ONE_AT_A_TIME = {"maxUnavailable": 1}


class Program(NamedTuple):
    name: str
    incident: str
    objects: list
    asked_by: str = "http"  # a kind of request in sources/caller.py


def _probe(path="/ready", port=8080):
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 2, "timeoutSeconds": 3}


def _object(version, kind, name, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _server(image, command, *, name="web", port=8080, replicas=2, pause=5, budget=_ONE_AT_A_TIME, pod=None, **fields):
    """Returns the workload, its Service and its budget. `fields` are the container's, and None leaves one out."""
    container = {
        "name": "main",
        "image": f"{REGISTRY}/{image}:1",
        "command": command,
        "ports": [{"containerPort": port}],
        "readinessProbe": _probe(),
        "lifecycle": {"preStop": {"sleep": {"seconds": pause}}} if pause else None,
    } | fields
    labels, containers = {"app": name}, [{key: value for key, value in container.items() if value}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers, **(pod or {})}}
    selector = {"selector": {"matchLabels": labels}}
    return [
        _object("apps/v1", "Deployment", name, {"replicas": replicas, **selector, "template": template}),
        _object("v1", "Service", name, {"selector": labels, "ports": [{"port": port}]}),
        *([_object("policy/v1", "PodDisruptionBudget", name, budget | selector)] if budget else []),
    ]


def _node(options="", **fields):
    return _server("node", ["node", "server.js", *options.split()], **fields)


def _grpc(grace):
    probe = {"grpc": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 3}
    return _server("python", ["python3", "grpc_server.py", str(grace)], readinessProbe=probe)


def _gunicorn(**fields):
    return _server("python", ["python3", "-m", "gunicorn", "--bind=0.0.0.0:8080", "wsgi_app:app"], **fields)


def _nginx(**fields):
    return _server("nginx", ["nginx", "-e", "stderr", "-c", "/app/nginx.conf"], **fields)


def _caddy(**fields):
    return _server("caddy", ["caddy", "respond", "--listen", ":8080", "ok"], **fields)


def _etcd(**fields):
    members = ",".join(f"web-{number}=http://web-{number}.peers:2380" for number in range(3))
    command = [
        *("etcd", "--name=$(POD)", "--data-dir=/data/etcd", f"--initial-cluster={members}"),
        *("--listen-peer-urls=http://0.0.0.0:2380", "--initial-advertise-peer-urls=http://$(POD).peers:2380"),
        *("--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://$(POD).peers:2379"),
    ]
    workload, *others = _server(
        "etcd",
        command,
        port=2379,
        replicas=3,
        readinessProbe=_probe("/health", 2379),
        env=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
        **fields,
    )
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    workload["kind"] = "StatefulSet"
    workload["spec"] |= {
        "serviceName": "peers",
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    peers = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"app": "web"}}
    return [workload, *others, _object("v1", "Service", "peers", peers | {"ports": [{"port": 2380}]})]


def _with_redis(paths, **fields):
    """Returns a server that needs Redis for these paths, and a Redis of one replica."""
    probe = {"tcpSocket": {"port": 6379}, "initialDelaySeconds": 5, "periodSeconds": 2}
    command = ["redis-server", "--save", "", "--protected-mode", "no"]
    store = _server("redis", command, name="store", port=6379, replicas=1, pause=0, budget=None, readinessProbe=probe)
    environment = [{"name": "STORE_URL", "value": "redis://store:6379"}]
    return [*_node(f"--finish-after=0 --store-for={paths}", env=environment, **fields), *store]


_IMPATIENT = _probe("/alive") | {"initialDelaySeconds": 5, "failureThreshold": 2}
_SPREAD = {
    "maxSkew": 1,
    "topologyKey": "kubernetes.io/hostname",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "web"}},
}
_UNDER_A_SHELL = ["sh", "-c", "node server.js; echo stopped"]

PROGRAMS = [
    Program("node-listens-late", ROLLOUT, _node("--listen-after=8 --finish-after=0", readinessProbe=None)),
    Program("node-listens-late-probed", ROLLOUT, _node("--listen-after=8 --finish-after=0")),
    Program("node-cuts-300ms", ROLLOUT, _node("--work=0.3")),
    Program("node-cuts-3s", ROLLOUT, _node("--work=3")),
    Program("node-cuts-8s", ROLLOUT, _node("--work=8")),
    Program("node-finishes-3s", ROLLOUT, _node("--work=3 --finish-after=0")),
    Program("node-short-grace", ROLLOUT, _node("--work=8 --finish-after=0", pod={"terminationGracePeriodSeconds": 7})),
    Program("node-serves-on", ROLLOUT, _node("--finish-after=10", pause=0)),
    Program("node-under-a-shell", ROLLOUT, _server("node", _UNDER_A_SHELL, pause=0)),
    Program("node-killed-at-start", ROLLOUT, _node("--listen-after=40", livenessProbe=_IMPATIENT)),
    Program("grpc-cuts-500ms", ROLLOUT, _grpc(0), "grpc"),
    Program("grpc-finishes-500ms", ROLLOUT, _grpc(10), "grpc"),
    Program("gunicorn", ROLLOUT, _gunicorn()),
    Program("gunicorn-no-pause", ROLLOUT, _gunicorn(pause=0)),
    Program("nginx", ROLLOUT, _nginx()),
    Program("nginx-no-pause", ROLLOUT, _nginx(pause=0)),
    Program("caddy", ROLLOUT, _caddy()),
    Program("caddy-no-pause", ROLLOUT, _caddy(pause=0)),
    Program("etcd-keeps-one", DRAIN, _etcd(budget={"minAvailable": 1}), "etcd"),
    Program("etcd-spread", DRAIN, _etcd(budget=None, pod={"topologySpreadConstraints": [_SPREAD]}), "etcd"),
    Program("etcd-loses-one", DRAIN, _etcd(), "etcd"),
    Program("nginx-drained", DRAIN, _nginx()),
    Program("nginx-alone", DRAIN, _nginx(replicas=1, budget=None, pause=0)),
    Program("redis-for-requests", DRAIN, _with_redis("/")),
    Program("redis-for-readiness", DRAIN, _with_redis("/,/ready")),
    Program("redis-for-liveness", DRAIN, _with_redis("/,/ready,/alive", livenessProbe=_IMPATIENT)),
]

# It runs beside the others. It is sound, with a shorter pause than theirs, so a late kube-proxy hurts it first.
CONTROL = Program("control", "", _nginx(pause=4))


def manifests(programs):
    placed = [
        item | {"metadata": item["metadata"] | {"namespace": program.name}}
        for program in programs
        for item in program.objects
    ]
    return yaml.safe_dump_all(placed)
