"""Seeded workloads that draw, in combination, on the fields that Kubernetes acts on in an incident.

It knows nothing of the audit's rules, and no right answer. Its only care is that the API server takes each object, and
that each workload can start.
"""

import random
from dataclasses import dataclass, field

from support.fleets import IMAGE, autoscaler, budget, claim, made, mounting, pausing, service, webhook, workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_WORKLOADS_IN_AN_INPUT, _WORKLOADS_IN_A_NAMESPACE = 25, 9
_KINDS = {"Deployment": 12, "StatefulSet": 4, "DaemonSet": 1.5, "ReplicaSet": 0.5, "CronJob": 1, "Job": 1}
_ON_DEPLOYMENTS = [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["*"]}]
_WEBHOOKS = [
    webhook("policy", "Validating"),
    webhook("advisor", "Validating", failurePolicy="Ignore"),
    webhook("mesh", failurePolicy="Ignore"),
    webhook("gate", "Validating", rules=_ON_DEPLOYMENTS),
]


def _node(name, zone, labels, **spec):
    node = made("v1", "Node", name, spec=spec)
    node["metadata"]["labels"] = {HOST: name, ZONE: zone} | labels
    return node


_CONTROL_PLANE = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
# Every third input has them, as an audit of a cluster would.
_NODES = [
    *(_node(f"worker-{letter}", f"zone-{letter}", {"pool": "general"}) for letter in "abc"),
    _node("control-plane", "zone-a", {}, taints=[_CONTROL_PLANE]),
]


@dataclass
class _Drawing:
    """One workload, and the objects beside it, while their fields are drawn."""

    chance: random.Random
    name: str
    ns: str
    kind: str
    replicas: int = 1
    labels: dict = field(default_factory=dict)
    own_labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    container: dict = field(default_factory=dict)
    sidecars: list = field(default_factory=list)
    pod: dict = field(default_factory=dict)
    spec: dict = field(default_factory=dict)
    beside: list = field(default_factory=list)

    def perhaps(self, share, *choices):
        return self.chance.choice(choices) if self.chance.random() < share else {}

    @property
    def itself(self):
        return {"matchLabels": {"app": self.name}}

    def objects(self):
        item = workload(self.name, self.ns, self.kind, self.labels, self.container, self.pod, **self.spec)
        item["metadata"]["labels"] = self.own_labels
        template = item["spec"].get("jobTemplate", item)["spec"]["template"]
        template["metadata"]["annotations"] = self.annotations
        template["spec"]["containers"] += self.sidecars
        return [item, *self.beside]


def _images(one):
    one.container |= one.perhaps(0.2, {"imagePullPolicy": "Always"}, {"image": IMAGE}, {"image": f"{IMAGE}:latest"})
    setup = {"name": "setup", "image": f"{IMAGE}-setup:1"}
    if found := one.perhaps(0.12, setup, setup | {"imagePullPolicy": "Always"}, setup | {"restartPolicy": "Always"}):
        one.pod["initContainers"] = [found]


def _image_volume(one):
    models = {"reference": f"{IMAGE}-models:1"}
    if "volumes" not in one.pod and (source := one.perhaps(0.05, models, models | {"pullPolicy": "Always"})):
        one.pod["volumes"] = [{"name": "models", "image": source}]


def _stopping(one):
    def running(script):
        return {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", script]}}}}

    hooks = [pausing(5)] * 5 + [pausing(1), running("sleep 5"), running("sleep 0"), running("sleep 2; sleep 3")]
    one.container |= one.perhaps(0.7, *hooks)
    if grace := one.perhaps(0.12, 60, 3600, 3600, 10**17 - 1):
        one.pod["terminationGracePeriodSeconds"] = grace
        one.container |= one.perhaps(0.5 if grace == 3600 else 0, pausing(900), running("sleep infinity"))
    elif "lifecycle" not in one.container:
        one.pod |= one.perhaps(0.1, {"terminationGracePeriodSeconds": 1})


def _serving(one):
    probes = [{"httpGet": {"path": "/ready", "port": 8080}}, {"tcpSocket": {"port": 8080}}]
    if probe := one.perhaps(0.88, *probes):
        one.container["readinessProbe"] = probe | {"periodSeconds": one.chance.choice([1, 2, 2, 5])}
        one.container |= one.perhaps(0.15, {"ports": []})
    exporter = {
        "name": "exporter",
        "image": f"{IMAGE}-exporter:1",
        "ports": [{"name": "metrics", "containerPort": 9100}],
    }
    one.sidecars += filter(None, [one.perhaps(0.12, exporter, {"name": "logs", "image": f"{IMAGE}-logs:1"})])
    if one.chance.random() < 0.4:
        one.beside.append(served := service(one.name, one.ns))
        served["spec"] |= one.perhaps(0.1, {"publishNotReadyAddresses": True})
    if one.kind == "StatefulSet" and one.chance.random() < 0.3:
        one.beside.append(peers := service(one.name, one.ns))
        peers["metadata"]["name"] += "-peers"
        peers["spec"] |= {"clusterIP": "None", "publishNotReadyAddresses": True}


def _updates(one):
    rolling = [{"rollingUpdate": {"maxUnavailable": most}} for most in (1, 2, "50%", "100%")]
    if one.kind == "Deployment":
        surging = [
            {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}},
        ]
        one.spec |= one.perhaps(0.45, *({"strategy": found} for found in ({"type": "Recreate"}, *rolling, *surging)))
        one.spec |= one.perhaps(0.08, {"progressDeadlineSeconds": 40}, {"progressDeadlineSeconds": 300})
        one.spec |= one.perhaps(0.08, {"minReadySeconds": 3})
    if one.kind == "StatefulSet":
        others = [{"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}, {"rollingUpdate": {"maxUnavailable": 2}}]
        one.spec |= {"serviceName": one.name} | one.perhaps(0.3, *({"updateStrategy": found} for found in others))
        one.spec |= one.perhaps(0.3, {"podManagementPolicy": "Parallel"})
    if one.kind == "DaemonSet":
        one.spec |= one.perhaps(0.6, *({"updateStrategy": found} for found in ({"type": "OnDelete"}, *rolling)))


def _scaling(one):
    one.spec["replicas"] = one.replicas = one.chance.choice([1, 2, 2, 2, 3])
    if one.kind != "ReplicaSet" and one.chance.random() < 0.1:
        one.beside.append(autoscaler(one.name, one.ns, one.kind, minReplicas=one.replicas))
        if written := one.perhaps(0.5, 1, 1, 4):
            one.spec["replicas"] = written
        else:
            del one.spec["replicas"]


def _budgets(one):
    limits = [{"minAvailable": least} for least in (1, 1, 2, "50%", "100%")]
    limits += [{"maxUnavailable": most} for most in (0, 1, 1, 1, 1, "25%")] + [{}]
    if one.chance.random() < 0.6:
        policy = one.perhaps(0.15, {"unhealthyPodEvictionPolicy": "AlwaysAllow"})
        one.beside.append(budget(one.name, one.ns, **one.chance.choice(limits), **policy))
        if one.chance.random() < 0.05:
            one.beside.append(second := budget(one.name, one.ns, minAvailable=1))
            second["metadata"]["name"] += "-second"
    held = [{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, {"karpenter.sh/do-not-disrupt": "true"}]
    one.annotations |= one.perhaps(0.02, *held)


def _placement(one):
    def among(key, *values):
        terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]
        return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}

    apart = {"labelSelector": one.itself, "topologyKey": one.chance.choice([HOST, HOST, HOST, ZONE])}
    apart |= one.perhaps(0.3, {"matchLabelKeys": ["pod-template-hash"]}, {"namespaces": ["elsewhere"]})
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    spread = {"labelSelector": one.itself, "topologyKey": HOST, "maxSkew": one.chance.choice([1, 1, 2])}
    spread["whenUnsatisfiable"] = one.chance.choice(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"])
    spread |= one.perhaps(0.25, {"nodeTaintsPolicy": "Honor"}, {"matchLabelKeys": ["pod-template-hash"]})
    if spread["whenUnsatisfiable"] == "DoNotSchedule":
        spread |= one.perhaps(0.15, {"minDomains": 3})
    together = {"affinity": {"podAffinity": {REQUIRED: [{"labelSelector": one.itself, "topologyKey": HOST}]}}}
    ties = [{"nodeSelector": {HOST: "worker-a"}}, among(HOST, "worker-a"), {"nodeName": "worker-a"}, together]
    pools = [{"nodeSelector": {"pool": "general"}}, among("pool", "general", "spare")]
    anti = [{"affinity": {"podAntiAffinity": found}} for found in ({REQUIRED: [apart]}, {REQUIRED: [apart]}, preferred)]
    placed = one.perhaps(0.4, *ties, *pools, *anti, *[{"topologySpreadConstraints": [spread]}] * 4)
    one.pod |= placed | one.perhaps(0.06, {"tolerations": [_CONTROL_PLANE]}, {"tolerations": [{"operator": "Exists"}]})
    if (placed not in ties or one.replicas == 1) and one.chance.random() < 0.05:
        one.container["ports"] = [{"containerPort": 8080, "hostPort": 20000 + int(one.name.partition("-")[2]) % 10000}]
    return placed


def _volumes(one, is_placed):
    if one.kind == "StatefulSet" and one.chance.random() < 0.4:
        one.spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]
    elif one.kind == "Deployment" and one.chance.random() < 0.12:
        is_alone = one.replicas == 1 and one.spec.get("replicas", 1) == 1
        modes = ["ReadWriteMany", *(["ReadWriteOnce", "ReadWriteOncePod"] if is_alone else [])]
        modes += [] if is_placed or one.container.get("ports", [{}]) != [{}] else ["ReadWriteOnce"]
        one.beside.append(claim(one.name, one.ns, one.chance.choice(modes)))
        one.pod |= mounting(one.name)
    else:
        return
    one.container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]


def _neighbour(one):
    """Returns a second workload whose pods have the first one's labels too."""
    other = _Drawing(
        one.chance, f"{one.name}-beside", one.ns, one.chance.choice(["Deployment", "Deployment", "CronJob"])
    )
    one.labels["track"] = "main"
    if other.kind == "Deployment":
        other.container = {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2}}
        other.container |= one.perhaps(0.6, pausing(5))
    (item,) = other.objects()
    labels = {"app": one.name, "track": "beside"}
    item["spec"].get("jobTemplate", item)["spec"]["template"]["metadata"]["labels"] = labels
    if other.kind == "Deployment":
        item["spec"]["selector"] = {"matchLabels": labels}
    return item


def group_of(seed, ns):
    """Returns one workload with the objects beside it, among them perhaps a neighbour."""
    chance = random.Random(seed)
    one = _Drawing(chance, f"app-{seed}", ns, chance.choices(list(_KINDS), list(_KINDS.values()))[0])
    _images(one)
    _stopping(one)
    one.labels |= one.perhaps(0.15, *({name: "on"} for name in ("policy", "advisor", "mesh")))
    one.own_labels |= one.perhaps(0.04, {"gate": "on"})
    if one.kind in ("Job", "CronJob"):
        return one.objects()
    if one.kind == "DaemonSet":
        _serving(one)
        _updates(one)
        return one.objects()
    if has_a_quota := one.kind == "Deployment" and chance.random() < 0.04:
        one.ns = f"{ns}-{seed}"
    for draw in (_scaling, _serving, _updates, _budgets):
        draw(one)
    _volumes(one, is_placed := _placement(one))
    _image_volume(one)
    if has_a_quota:
        pods = max(one.replicas, one.spec.get("replicas", 1)) + chance.choice([0, 0, 2])
        one.beside.append(made("v1", "ResourceQuota", "pods", one.ns, spec={"hard": {"pods": str(pods)}}))
    elif one.kind == "Deployment" and not is_placed and chance.random() < 0.15:
        one.beside.append(_neighbour(one))
        items = one.objects()
        items[0]["spec"]["selector"] = {"matchLabels": {"app": one.name, "track": "main"}}
        return items
    return one.objects()


def generated_inputs(first_seed, count):
    """Returns inputs of about `count` workloads in all, by name. Neighbours come on top."""
    inputs = {}
    for number in range(count):
        part, place = divmod(number, _WORKLOADS_IN_AN_INPUT)
        ns = f"team-{first_seed + part * _WORKLOADS_IN_AN_INPUT}-{place // _WORKLOADS_IN_A_NAMESPACE}"
        cluster = [*_WEBHOOKS, *(_NODES if part % 3 == 0 else ())]
        inputs.setdefault(f"generated-{part}", cluster).extend(group_of(first_seed + number, ns))
    return inputs
