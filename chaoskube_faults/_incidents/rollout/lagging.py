"""The lag of a replay. One proxy delays the endpoints of all its namespaces, since each proxy takes much CPU."""

from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.guards import NAME_LABEL
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults.traffic._target import EVERY_SERVICE
from chaoskube_shared.behaviours.endpoints import EndpointLag

_TO_WRITE_SLICES = needs("cluster", "list watch patch", kube.ENDPOINT_SLICES)


@fault(TO_MUTATE | _TO_WRITE_SLICES)
def delay_all_endpoints(ctx: Context, namespaces: list[str], delay: float, duration: float) -> Plan:
    """Act as `delay_endpoints` does, without its guards and its undo, which a sandbox does not need."""
    proxy = AdmissionProxy(ctx.new_location(), EndpointLag(delay=delay), grants=_TO_WRITE_SLICES)
    chosen = LabelSelector((Term(NAME_LABEL, "In", tuple(namespaces)),))
    # A busy machine must make the lag longer, which is measured, and not let an update through at once.
    proxy.add_webhook("lag", [rule(kube.ENDPOINT_SLICES, "UPDATE")], chosen, timeoutSeconds=30)
    return Plan(mechanism=proxy, summary="the endpoints lag", duration=duration, targets=[EVERY_SERVICE], objections=[])
