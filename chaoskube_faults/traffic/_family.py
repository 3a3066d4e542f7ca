from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.draft import Draft
from chaoskube_faults._activities.family import Family, Incident
from chaoskube_faults._cluster import Query, kube, objects
from chaoskube_faults._cluster.workloads import template_of
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import LabelSelector

from ._advice import advise
from .probes import LOST_REQUESTS, requests_succeed


def _rollout(ctx: Context, draft: Draft) -> None:
    labels = objects.labels_of(template_of(draft.workload))
    services = [
        service
        for service in Query(kube.SERVICES, draft.ns).list(ctx.api)
        if (selector := service["spec"].get("selector")) and LabelSelector.parse(selector).matches(labels)
        if any(port["protocol"] == "TCP" for port in service["spec"].get("ports", ()))
    ]
    if not services:
        raise Refused(f"No Service with a TCP port selects {draft.title}, so a rollout cannot lose requests to it.")
    # One with an address of its own first, and then the one that bears the workload's name.
    name = objects.name_of(draft.workload)
    service = min(services, key=lambda item: (item["spec"]["clusterIP"] == "None", objects.name_of(item) != name))
    draft.values |= {"service": objects.name_of(service), "lag": "2s"}
    target = {"ns": "${namespace}", "service": "${service}"}
    draft.expect("its requests succeed", "traffic.probes.requests_succeed", **target)
    draft.do("make the endpoints lag", "traffic.actions.delay_endpoints", **target, delay="${lag}")
    draft.roll_out()


FAMILY = Family(
    "traffic",
    incidents=[Incident("rollout", "A rolling update, while the Service's endpoints follow its pods late.", _rollout)],
    advise=advise,
    advice={
        LOST_REQUESTS: "Keep a pod serving for a few seconds after it is told to stop, with a preStop pause, and give "
        "it a readiness probe. If it answered with errors, look at what it depends on."
    },
    for_every_role=[requests_succeed],
)
