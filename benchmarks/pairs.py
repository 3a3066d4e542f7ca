"""Pairs of a workload and an experiment. Each question has one weakness that decides it, and the rest is chance."""

import random
from dataclasses import dataclass, field

from chaoskube_faults._kube import kube, objects
from support.commands import activity, experiment
from support.fleets import claim

_HOLD = "example.test/hold"


@dataclass
class Pair:
    number: int
    question: str
    weak: bool
    kind: str = "Deployment"
    replicas: int = 1
    helpers: tuple[str, ...] = ()  # init, sidecar
    always_pulled: str | None = None  # the container with imagePullPolicy: Always
    ready_after: int = 0
    min_ready: int = 0
    pause: int = 0  # of preStop
    finalizer: bool = False
    has_volume: bool = False
    strategy: dict | None = None
    experiment: dict | str = field(default="", repr=False)  # or the incident that `init` writes
    variables: tuple[str, ...] = ("chaoskube_recovery_timeout=0",)

    @property
    def ns(self):
        return f"pair-{self.number}"

    @property
    def right(self):
        return "deviated" if self.weak else "held"

    @property
    def web(self):
        return {"ns": self.ns, "label_selector": "app=web"}

    @property
    def registry(self):
        """Its own, since two faults on one registry would conflict. The sandbox serves every name."""
        return f"{self.ns}.test"

    @property
    def image(self):
        """Its own too, since a node that forgets an image forgets it under every name."""
        return f"{self.registry}/{self.ns}:1"

    def create(self, cluster, folder):
        cluster.publish(folder, self.ns)

        def container(name, **fields):
            policy = "Always" if name == self.always_pulled else "IfNotPresent"
            return {"name": name, "image": self.image, "imagePullPolicy": policy, **fields}

        probe = {"httpGet": {"port": 8080}, "periodSeconds": 1, "initialDelaySeconds": self.ready_after}
        hook = {"preStop": {"sleep": {"seconds": self.pause}}} if self.pause else None
        waiting = ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"]
        serving = ["sh", "-c", "trap 'exit 0' TERM; httpd -f -p 8080 -h /www & wait"]
        helpers = {"init": {"command": ["true"]}, "sidecar": {"command": waiting, "restartPolicy": "Always"}}
        pod = {
            "initContainers": [container(name, **helpers[name]) for name in self.helpers],
            "containers": [container("web", command=serving, readinessProbe=probe, lifecycle=hook)],
        }
        if self.has_volume:
            pod["volumes"] = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}]
        metadata = {"labels": {"app": "web"}, "finalizers": [_HOLD] if self.finalizer else None}
        spec = {"replicas": self.replicas, "minReadySeconds": self.min_ready, "strategy": self.strategy}
        if self.kind == "StatefulSet":
            spec = {"replicas": self.replicas, "serviceName": "web", "podManagementPolicy": "Parallel"}
        spec |= {"selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": metadata, "spec": pod}}
        cluster.create(kube.DEPLOYMENTS if self.kind == "Deployment" else kube.STATEFUL_SETS, "web", spec=spec)
        cluster.service()

    def settle(self, cluster):
        self._free(cluster, filter(objects.is_terminating, cluster.list(kube.PODS)))
        cluster.kubectl("delete", "pods", "-l", "app=chaoskube-canary")
        cluster.kubectl("rollout", "status", f"{self.kind}/web", "--timeout=400s")
        cluster.ready(count=self.replicas)

    def release(self, cluster):
        for resource in (kube.DEPLOYMENTS, kube.REPLICA_SETS, kube.STATEFUL_SETS):
            cluster.api.delete(resource.at(self.ns))
        self._free(cluster, cluster.list(kube.PODS))

    def _free(self, cluster, pods):
        for pod in pods if self.finalizer else ():
            cluster.api.patch(kube.PODS.at(self.ns, objects.name_of(pod)), {"metadata": {"finalizers": None}})


def _judged_by(path, *method, **arguments):
    return experiment(*method, hypothesis=[activity(path, tolerance=True, **arguments)])


def _delete(pair, **more):
    return activity("termination.actions.delete_pods", **pair.web, **more)


def spare_replica(pair, chance):
    """The generated gate: a pod is evicted while webhooks are slow."""
    pair.replicas, pair.experiment = 1 if pair.weak else chance.choice([2, 3]), "slow-webhook"
    pair.variables += ("webhooks=1", "timeout=2s")


def registry_outage(pair, chance):
    """The generated gate: pods are replaced while the registry refuses."""
    pair.kind, pair.replicas, pair.experiment = "Deployment", 2, chance.choice(["rate-limit", "private-image"])
    if pair.weak:
        pair.always_pulled = chance.choice(["web", *pair.helpers])
        pair.variables += ("ready_limit=12s",)


def hanging_pull(pair, chance):
    pair.always_pulled = chance.choice(["web", *pair.helpers]) if pair.weak else None
    target = {"registry": pair.registry, "failure": "latency", "delay": 120, "requests": "manifest"}
    canary = {"image": pair.image, "ns": pair.ns, "pull_only": True, "cold": False}
    method = [activity("registry.actions.fail_registry", **target), _delete(pair)]
    method += [activity("registry.actions.start_canary", **canary), activity("actions.wait_for_hits")]
    method += [activity("workload.probes.pods_ready", **pair.web, within=10)]
    pair.experiment = _judged_by("registry.probes.no_pods_stuck_creating", *method, **pair.web, limit=15)


def refused_creates(pair, chance):
    """A webhook that fails, closed or open."""
    pair.kind = "Deployment" if chance.random() < 0.5 else pair.kind
    policy = "Fail" if pair.weak else "Ignore"
    fault = activity(
        "webhook.actions.inject_webhook_latency", **pair.web, outcome="hang", timeout=1, failure_policy=policy
    )
    method = [fault, _delete(pair), activity("actions.wait_for_hits")]
    pair.experiment = _judged_by("webhook.probes.no_failed_creates", *method, **pair.web)


def slow_stop(pair, chance):
    pair.finalizer = pair.weak and chance.random() < 0.5
    pair.pause = 20 if pair.weak and not pair.finalizer else chance.choice([0, 2])
    pair.experiment = _judged_by("termination.probes.no_pods_stuck_terminating", _delete(pair), **pair.web, limit=12)


def lost_requests(pair, chance):
    """The generated gate: a rollout while endpoints lag by 2 s."""
    pair.kind, pair.replicas, pair.experiment = "Deployment", 2, "rollout"
    pair.pause = 0 if pair.weak else chance.choice([6, 8])


def slow_volume(pair, chance):
    delay, limit = (8, 4) if pair.weak else (chance.choice([1, 3]), 20)
    method = [activity("storage.actions.delay_provisioning", ns=pair.ns, delay=delay)]
    method += [activity("storage.actions.start_volume_canary", **pair.web)]
    canary = {"ns": pair.ns, "label_selector": "app=chaoskube-canary"}
    method += [activity("storage.probes.claims_bound_within", tolerance=True, **canary, limit=limit)]
    pair.has_volume = True
    pair.experiment = experiment(*method)


def full_quota(pair, chance):
    """A rollout whose new pods are refused."""
    pair.kind, pair.replicas = "Deployment", chance.choice([2, 3])
    pair.strategy = {"type": "Recreate"} if pair.weak else {"rollingUpdate": {"maxUnavailable": 0}}
    workload = {"ns": pair.ns, "workload": "deployment/web"}
    method = [activity("workload.actions.exhaust_quota", ns=pair.ns)]
    method += [activity("workload.actions.roll_out", **workload, patience=5), activity("actions.wait_for_hits")]
    pair.experiment = _judged_by("workload.probes.stays_available", *method, **workload)


def foreign_kill(pair, chance):
    """No fault of ours: chaostoolkit-kubernetes kills every pod, or one of several."""
    pair.replicas = chance.choice([1, 2] if pair.weak else [2, 3])
    kill = activity("chaosk8s.pod.actions.terminate_pods", **pair.web, qty=pair.replicas if pair.weak else 1)
    workload = {"ns": pair.ns, "workload": f"{pair.kind.lower()}/web"}
    pair.experiment = _judged_by("workload.probes.stays_available", kill | {"pauses": {"after": 2}}, **workload)


QUESTIONS = [
    *(spare_replica, registry_outage, hanging_pull, refused_creates, slow_stop),
    *(lost_requests, slow_volume, full_quota, foreign_kill),
]


def generate(number):
    chance, (rounds, place) = random.Random(number), divmod(number, len(QUESTIONS))
    pair = Pair(
        number,
        QUESTIONS[place].__name__,
        weak=(rounds + place) % 2 == 0,
        kind=chance.choice(["Deployment", "StatefulSet"]),
        replicas=chance.choice([1, 2]),
        helpers=tuple(chance.sample(["init", "sidecar"], chance.choice([0, 1, 2]))),
        ready_after=chance.choice([0, 2]),
        min_ready=chance.choice([0, 0, 4]),
    )
    QUESTIONS[place](pair, chance)
    return pair
