"""Fits a shipped experiment to a workload that runs in the cluster."""

from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.family import Fitting, Incident
from chaoskube_faults._cluster import Json, Query, objects
from chaoskube_faults._cluster.workloads import CONTROLLERS, wanted_replicas
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.selectors import LabelSelector

from .experiment import Experiment, shipped_experiments

_SHORT_NAMES = {
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "rc": "replicationcontroller",
}


def find_workload(ctx: Context, ns: str, spelling: str) -> Json:
    """`web` or `deployment/web`."""
    ctx.namespace(ns)
    kind, _, name = spelling.rpartition("/")
    kind = kind.lower().partition(".")[0]
    kind = _SHORT_NAMES.get(kind, kind.removesuffix("s"))
    everything = [item for resource in CONTROLLERS for item in Query(resource, ns).list(ctx.api)]
    found = [item for item in everything if objects.name_of(item) == name and kind in ("", item["kind"].lower())]
    if len(found) > 1:
        raise Refused(f"{name} is both {' and '.join(map(objects.title_of, found))}: name one of them")
    if not found:
        raise Refused(
            f"There is no workload {spelling} in {ns}{suggestion(spelling, map(objects.title_of, everything))}"
        )
    return found[0]


def fit(ctx: Context, incident: Incident, workload: Json, canary: str | None) -> Fitting:
    experiment, title = Experiment.read(shipped_experiments()[incident.name]).content, objects.title_of(workload)
    ns, selector = workload["metadata"]["namespace"], LabelSelector.parse(workload["spec"]["selector"])
    values = {"namespace": ns, "selector": str(selector), "pods": 1, "node_selector": ""}
    incident.fit(ctx, fitting := Fitting(workload, experiment, values, canary))
    if not wanted_replicas(workload):
        fitting.notes.append(f"{title} wants no pod. Scale it up before a run.")
    elif wanted_replicas(workload) == 1 and incident.deletes_a_pod:
        fitting.notes.append(f"The experiment deletes a pod, and {title} has only one.")
    del experiment["extensions"], experiment["controls"][0]["provider"]["arguments"]
    used = {key: value for key, value in experiment["configuration"].items() if f"${{{key}}}" in str(experiment)}
    experiment["configuration"] = {key: fitting.values.get(key, value) for key, value in used.items()}
    experiment["title"] = f"{title} in {ns} withstands the {incident.name} incident"
    return fitting
