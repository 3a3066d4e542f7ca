"""Holds the faults of the way from a Service to its pods."""

from typing import Annotated

from pydantic import Field

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan, delay_strength, reservation
from chaoskube_faults._faults.mechanisms import TO_GRANT
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.values import Duration, Namespace, Text
from chaoskube_faults._kube import kube, objects, units
from chaoskube_shared.behaviours.endpoints import EndpointLag
from chaoskube_shared.undo import ResyncAllEndpoints, ResyncEndpoints

from ._service import TO_WRITE_SLICES, delay_service, fail_service
from ._target import ALL_SERVICES, EVERY_SERVICE, find_service
from .probes import TO_FIND_SERVICES

__all__ = ["delay_endpoints", "delay_service", "fail_service"]


@fault(TO_MUTATE | TO_GRANT | TO_FIND_SERVICES | TO_WRITE_SLICES)
def delay_endpoints(
    ctx: Context, ns: Namespace, service: Text, delay: Annotated[Duration, Field(le=600)], duration: Duration = 600
) -> Plan:
    """Make a Service's endpoints follow its pods `delay` late. `service` may be `*`, for all of the namespace.

    The result's `hits` counts the changes of endpoints that were delayed.
    """
    resync: ResyncEndpoints
    if service == ALL_SERVICES:
        names, pods, title, resync = [], EVERYTHING, EVERY_SERVICE, ResyncAllEndpoints(ns=ns)
    else:
        found = find_service(ctx, ns, service)
        names, pods, title = (
            [objects.name_of(found)],
            LabelSelector.parse(found["spec"]["selector"]),
            objects.title_of(found),
        )
        resync = ResyncEndpoints(ns=ns, service=names[0])
    proxy = AdmissionProxy(
        ctx.new_location(), EndpointLag(delay=delay), grants=TO_WRITE_SLICES, target_ns=ns, then_undo=[resync]
    )
    updates, slices = [rule(kube.ENDPOINT_SLICES, "UPDATE")], LabelSelector.parse(resync.selector)
    proxy.add_webhook("lag", updates, guards.namespace_selector(ctx, ns), slices)
    return Plan(
        mechanism=proxy,
        summary=f"the endpoints of {title} in {ns} lag by {units.format_seconds(delay)}",
        duration=duration,
        targets=[title],
        objections=list(guards.of_namespace(ctx, ns, pods)),
        exclusive=reservation("endpoints", ns, EVERYTHING, service=names),
        strength=delay_strength(delay),
        if_no_hits="No pod of the Service was added or removed while the fault lasted. Start a rollout during the "
        "fault: see roll_out.",
    )
