"""The sentences that the terminal and every report share."""

from collections.abc import Iterator

from chaoskube_faults._cluster import Json
from chaoskube_faults._lifecycle.findings import counted

_KEEP_SERVING = "Roll out with maxUnavailable: 0, so that old pods serve until new ones run."
MITIGATIONS = {
    "pull-queue": "The kubelet pulls one image at a time by default. Set serializeImagePulls: false, with "
    "maxParallelImagePulls as a bound. imagePullPolicy: IfNotPresent keeps a cached image out of the queue.",
    "slow-pull": "Nothing times a slow pull out while bytes still arrive. Shrink the image, pull it onto nodes ahead "
    "of time, or use a nearby mirror. Alert on pods that stay in ContainerCreating.",
    "pull-auth": "Keep a copy of the image in a registry that you control, and pin it by digest with imagePullPolicy: "
    f"IfNotPresent. {_KEEP_SERVING}",
    "pull-rate-limit": "Pull with credentials or through a caching mirror, and use imagePullPolicy: IfNotPresent, so "
    "that a restart does not ask the registry.",
    "pull-missing": f"Protect deployed tags from deletion, or mirror them. {_KEEP_SERVING}",
    **dict.fromkeys(
        ("pull-network", "pull-server", "pull-corrupt"), f"Give containerd a second host in hosts.toml. {_KEEP_SERVING}"
    ),
    "admission": "failurePolicy: Ignore helps only after a webhook's timeout. Set timeoutSeconds to a few seconds, so "
    "that all mutating webhooks together stay well under the API server's 34 s, and narrow their selectors.",
    "volume": "Use a storage class with volumeBindingMode: WaitForFirstConsumer. Or raise the autoscaler's "
    "--new-pod-scale-up-delay, or the pod's cluster-autoscaler.kubernetes.io/pod-scale-up-delay annotation.",
    "overflow": "Cap terminationGracePeriodSeconds with a ValidatingAdmissionPolicy, and check that with the "
    "experiment grace-capped.",
    "terminating": "A stop that has begun cannot be shortened. Cap terminationGracePeriodSeconds at admission, keep "
    "preStop hooks short, and make PID 1 exit on SIGTERM.",
    "pod-slots": "Terminating pods keep their slots. Cap terminationGracePeriodSeconds at admission, leave headroom "
    "under maxPods, and let the workload run on more than one node.",
}


def printable(text: object) -> str:
    """Control characters could steer a terminal, and are not allowed in XML."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in str(text))


def cleanup_of(result: Json) -> str:
    if result["verdict"] == "refused":
        return "Nothing was touched."
    if result["residue"] is None:
        return "Cleanup was not verified: check with `chaoskube-faults status`."
    return " ".join(result["residue"]) or "Cleanup verified: the faults left nothing behind."


def explanation(result: Json) -> Iterator[str]:
    """What follows the verdict and its cause."""
    for fault in result["faults"]:
        measured = [f"{found['measured']}" for found in fault["strength"] if found["measured"]]
        yield f"Fault: {fault['summary']}. {counted(fault['hits'], 'hit')}" + "".join(
            f", measured {m}" for m in measured
        )
        yield from (f"Note: {note}" for note in fault["notes"])
    for probe in result["probes"]:
        if probe["section"] == "method" and probe["message"] not in result["cause"]:
            yield f"Seen: {probe['message']}"
    if recovery := result["recovery"]:
        yield f"{'Recovered' if recovery['ok'] else 'Not recovered'}: {recovery['message']}"
    if mitigation := MITIGATIONS.get(result["symptom"]):
        yield f"Mitigation: {mitigation}"
    yield cleanup_of(result)
