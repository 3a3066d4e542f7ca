"""Manifests for the audit: one workload as a test wants it, and seeded random fleets."""

import json
import random

IMAGE = "images.example.test/team/app"
PROBED = {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}


def made(api_version, kind, name, ns=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": ns}, **fields}


def workload(name="web", ns="shop", kind="Deployment", labels=(), container=(), pod=(), **spec):
    main = {"name": "main", "image": f"{IMAGE}:1", "ports": [{"containerPort": 8080}], **dict(container)}
    template = {"metadata": {"labels": {"app": name, **dict(labels)}}, "spec": {"containers": [main], **dict(pod)}}
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template, **spec}
        scheduled = {"schedule": "@daily", "jobTemplate": {"spec": job}}
        return made("batch/v1", kind, name, ns, spec=job if kind == "Job" else scheduled)
    return made(
        "apps/v1", kind, name, ns, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    )


def service(name="web", ns="shop"):
    return made(
        "v1", "Service", name, ns, spec={"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    )


def budget(name="web", ns="shop", **spec):
    return made("policy/v1", "PodDisruptionBudget", name, ns, spec={"selector": {"matchLabels": {"app": name}}, **spec})


def autoscaler(name="web", ns="shop", kind="Deployment", **spec):
    target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
    return made(
        "autoscaling/v2", "HorizontalPodAutoscaler", name, ns, spec={"scaleTargetRef": target, "maxReplicas": 9, **spec}
    )


def claim(name="web", ns="shop", mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Mi"}}}
    return made("v1", "PersistentVolumeClaim", name, ns, spec=spec)


def mounting(name="web"):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def pausing(seconds):
    return {"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}}


def webhook(name, kind="Mutating", server="absent", **fields):
    """For pods that have its name as a label."""
    hook = {
        "name": f"{name}.example.test",
        "clientConfig": {"service": {"namespace": "shop", "name": server, "port": 80}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "objectSelector": {"matchExpressions": [{"key": name, "operator": "Exists"}]},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 2,
    }
    return made("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration", name, webhooks=[hook | fields])


WEBHOOKS = [
    webhook("policy", "Validating"),
    webhook("advisor", "Validating", failurePolicy="Ignore"),
    webhook("mesh", failurePolicy="Ignore"),
]


def sound(name="web", ns="shop", **changes):
    """A workload that withstands every incident."""
    fields = {"replicas": 2, "container": pausing(5)} | changes
    fields["container"] = PROBED | fields["container"]
    return [workload(name, ns, **fields), service(name, ns), budget(name, ns, maxUnavailable=1)]


def random_workload(seed, ns="shop"):
    """With its Service, budget, autoscaler and claim, where it has them."""
    chance, name = random.Random(seed), f"app-{seed}"

    def perhaps(share, *choices):
        return chance.choice(choices) if chance.random() < share else {}

    kind = chance.choices(["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job"], [12, 4, 2, 1, 1])[0]
    container = perhaps(0.3, {"imagePullPolicy": "Always"}, {"image": IMAGE}, {"image": f"{IMAGE}:latest"})
    container |= perhaps(0.5, pausing(5), pausing(10))
    pod = perhaps(0.2, *({"terminationGracePeriodSeconds": seconds} for seconds in (60, 3600, 10**17 - 1)))
    setup = {"name": "setup", "image": "images.example.test/team/setup:1"}
    pod |= perhaps(0.15, {"initContainers": [setup]}, {"initContainers": [setup | {"imagePullPolicy": "Always"}]})
    labels = perhaps(0.3, *({configuration["metadata"]["name"]: "on"} for configuration in WEBHOOKS))
    spec, beside = {}, [service(name, ns)] if chance.random() < 0.5 else []
    if beside and kind not in ("Job", "CronJob"):
        container |= PROBED
    if kind in ("Deployment", "StatefulSet"):
        spec["replicas"] = chance.choice([1, 2, 2, 3])
        demands = [{"minAvailable": least} for least in (1, 2, "50%", "100%")]
        if demand := perhaps(0.6, *demands, *({"maxUnavailable": most} for most in (0, 1, 1, "25%"))):
            beside.append(budget(name, ns, **demand))
        if minimum := perhaps(0.1, {"minReplicas": 1}, {"minReplicas": 2}):
            beside.append(autoscaler(name, ns, kind, **minimum))
        spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
        pod |= perhaps(
            0.15, {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {"app": name}}}]}
        )
    rolling = [{"rollingUpdate": {"maxUnavailable": most}} for most in (1, 2, "50%", "100%")]
    if kind == "Deployment":
        spec |= perhaps(0.5, *({"strategy": strategy} for strategy in ({"type": "Recreate"}, *rolling)))
        spec |= perhaps(0.1, {"progressDeadlineSeconds": 30}, {"progressDeadlineSeconds": 300})
        if volume := perhaps(0.15, claim(name, ns), claim(name, ns, "ReadWriteMany")):
            beside.append(volume)
            pod |= mounting(name)
    if kind == "StatefulSet":
        own = {"metadata": {"name": "data"}, "spec": claim()["spec"]}
        spec |= {"serviceName": name} | perhaps(0.5, {"volumeClaimTemplates": [own]})
    if kind == "DaemonSet":
        spec |= perhaps(0.6, *({"updateStrategy": strategy} for strategy in ({"type": "OnDelete"}, *rolling)))
    if "volumes" in pod or "volumeClaimTemplates" in spec:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return [workload(name, ns, kind, labels, container, pod, **spec), *beside]


def random_fleet(count, per_namespace=25):
    workloads = (random_workload(seed, f"team-{seed // per_namespace}") for seed in range(count))
    return [*WEBHOOKS, *(item for items in workloads for item in items)]


def saved_fleet(folder, items, name="fleet.yaml"):
    """One object on every second line."""
    (path := folder / name).write_text("\n---\n".join(map(json.dumps, items)))
    return path


def rollout(name="web", ns="shop", strategy=None, **fields):
    """An Argo Rollout. With `workloadRef` it has no template or selector of its own."""
    spec = workload(name, ns, **fields)["spec"] | {"strategy": strategy or {"canary": {}}}
    if "workloadRef" in spec:
        del spec["template"], spec["selector"]
    return made("argoproj.io/v1alpha1", "Rollout", name, ns, spec=spec)


def bare_pod(name="web", ns="shop", **fields):
    template = workload(name, ns, **fields)["spec"]["template"]
    pod = made("v1", "Pod", name, ns, spec=template["spec"])
    return pod | {"metadata": pod["metadata"] | template["metadata"]}


def scaled_object(name="web", ns="shop", **spec):
    return made("keda.sh/v1alpha1", "ScaledObject", name, ns, spec={"scaleTargetRef": {"name": name}, **spec})
