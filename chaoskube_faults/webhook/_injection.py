"""Sees pods that were admitted without what a webhook adds to them."""

from dataclasses import dataclass

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome, nothing_matches
from chaoskube_faults._faults.lifecycle.observer import Observer
from chaoskube_faults._inputs.phrases import listed, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Namespace, Selector, Several, Text
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, selection_name


@dataclass
class _FirstSeen(Observer):
    """This keeps what the pods had beyond their templates when the run first looked at them."""

    parts: set[str]


@probe(TO_READ_WORKLOADS)
def pods_are_injected(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    containers: Several[Text] = (),
    annotations: Several[Text] = (),
) -> ProbeOutcome:
    """True if every selected pod has the `containers` and `annotations` that a mutating webhook should add to it.

    If you give neither, its first call in a run notes the containers and environment variables that all the pods have
    and their templates lack. Later calls demand those.
    """
    name, everything = selection_name(ns, label_selector), Query(kube.PODS, ns, str(label_selector)).list(ctx.api)
    if not (pods := [pod for pod in everything if not objects.is_terminating(pod) and not objects.is_finished(pod)]):
        return nothing_matches(name)
    wanted = {f"the container {word}" for word in containers} | {f"the annotation {word}" for word in annotations}
    if not wanted:
        written = (parts_of(item.pod.raw) for item in ctx.workloads_behind(ns, label_selector))
        added = set.intersection(*map(parts_of, pods)).difference(*written)
        wanted = ctx.run.observers.find_or_start(_FirstSeen, (ns, str(label_selector)), lambda: _FirstSeen(added)).parts
    if not wanted:
        raise FaultError(
            f"pods_are_injected cannot tell what a webhook adds, because the pods for {name} have no container or "
            "environment variable that their templates lack. Name what to look for in the probe's `containers` or "
            "`annotations`."
        )
    lacking = [
        f"{objects.title_of(pod)} was admitted without {listed(sorted(missing), 3)}, which a webhook should have added"
        for pod in pods
        if (missing := wanted - parts_of(pod) - {f"the annotation {key}" for key in objects.annotations_of(pod)})
    ]
    if lacking:
        return ProbeOutcome(False, some_of(lacking), symptom=Symptom.NOT_INJECTED)
    return ProbeOutcome(True, f"each selected pod ({len(pods)} in all) has {listed(sorted(wanted), 3)}")


def parts_of(pod: Json) -> set[str]:
    """Return a pod's containers and variables. Annotations are left out, since network plugins add theirs later."""
    found = objects.containers_of(pod["spec"])
    variables = {f"the variable {variable['name']}" for container in found for variable in container.get("env", ())}
    return variables | {f"the container {container['name']}" for container in found}
