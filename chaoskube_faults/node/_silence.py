"""Makes a node stop reporting. An admission policy denies what its kubelet writes, and its pods keep running."""

import json
import time
from collections.abc import Callable

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength
from chaoskube_faults._faults.mechanisms.changes import Indicator, ObjectChanges, to_add
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.values import Duration, Text
from chaoskube_faults._kube import ApiError, Json, Query, kube, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.undo import AwaitNode, UndoStep

from ._targets import (
    find_node,
    is_control_plane,
    objections_to,
    objections_to_evictions,
    one_sick_node,
    pods_on,
    would_move,
)

_UNREACHABLE = "node.kubernetes.io/unreachable"
LATEST_NOTICE = 120
_CONFIRM_SECONDS = 30
_REPORTS = {"": ["nodes", "nodes/status", "pods", "pods/status", "events"], "coordination.k8s.io": ["leases"]}


class _Silence(ObjectChanges):
    def __init__(self, ctx: Context, node: str) -> None:
        unknown = Indicator(Query.named(kube.NODES, node), lambda item: not objects.is_true(item, "Ready"))
        super().__init__(ctx.new_location(), hits=[unknown])
        self.avoids = [node]
        self.noticed_after: float | None = None
        self.add(kube.POLICIES, None, {"spec": silencing_policy(node, self.location.name)})
        self.add(
            kube.POLICY_BINDINGS, None, {"spec": {"policyName": self.location.name, "validationActions": ["Deny"]}}
        )
        self.grants |= needs("cluster", "list watch", kube.NODES, name=node)

    def confirm_change(self, installation: Installation) -> None:
        deadline, metadata = time.monotonic() + _CONFIRM_SECONDS, {"name": f"{self.location.name}-confirm"}
        while time.monotonic() < deadline:
            installation.check()
            try:
                installation.api.create(
                    kube.CONFIG_MAPS, {"metadata": metadata | {"namespace": self.location.namespace}}, dryRun="All"
                )
            except ApiError as error:
                if "is silenced" in str(error):
                    return
            time.sleep(0.05)  # what the API server has loaded cannot be watched
        raise FaultError(
            f"The node was not silenced: within {_CONFIRM_SECONDS} s, the API server did not enforce the "
            "ValidatingAdmissionPolicy that rejects its kubelet's reports. Check that this admission plugin is "
            "enabled."
        )

    def proceed(self, installation: Installation, in_force: Callable[[], bool]) -> list[str]:
        stopwatch = Stopwatch()
        installation.proxies.wait(lambda: self.count(()) or not in_force(), LATEST_NOTICE)
        self.noticed_after = stopwatch.seconds if self.count(()) else None
        return []

    def undo_steps(self) -> list[UndoStep]:
        return [*super().undo_steps(), AwaitNode(name=self.avoids[0])]


def silencing_policy(node: str, fault_name: str) -> Json:
    """Build the policy. It also denies one dry run of ours, which shows that the API server has loaded it."""
    kubelet, confirmation = json.dumps(f"system:node:{node}"), json.dumps(f"{fault_name}-confirm")
    denied = f"request.userInfo.username == {kubelet} || (has(request.name) && request.name == {confirmation})"
    rules = [
        {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE", "DELETE"], "resources": names}
        for group, names in (*_REPORTS.items(), ("", ["configmaps"]))
    ]
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": f"!({denied})", "message": f"{node} is silenced by chaoskube-faults"}],
    }


@fault(
    to_add("cluster", kube.POLICIES)
    | to_add("cluster", kube.POLICY_BINDINGS)
    | needs("cluster", "list watch", kube.NODES),
    on_a_node=True,
)
def silence_node(ctx: Context, name: Text, duration: Duration = 120) -> Plan:
    """Keep a node from reporting: it goes `Unknown`, is tainted, and its pods leave their Services.

    It needs `allow: silence-node`. It waits until the cluster has noticed, which takes about 50 s, and undo waits until
    the node is Ready again. The result's `hits` is 1 once the node is no longer Ready.
    """
    node = find_node(ctx, name)
    name = objects.name_of(node)
    if is_control_plane(node):
        raise Refused(
            f"{name} belongs to the control plane, and is never silenced (cut off from the API server). Choose a "
            "worker node."
        )
    is_extended = any(isinstance(f.mechanism, _Silence) and name in f.mechanism.avoids for f in ctx.run.in_force())
    if not objects.is_true(node, "Ready") and not is_extended:
        raise Refused(f"The node {name} is not Ready even before the fault. Choose a Ready node.")
    pods = [pod for pod in pods_on(node).list(ctx.api) if would_move(pod) and not objects.is_finished(pod)]
    danger = Objection(
        "silence-node",
        f"A cloud provider may replace {name} once its kubelet stops reporting, and the node's pods are then lost",
    )
    silence = _Silence(ctx, name)

    def noticed(_: object) -> list[Strength]:
        if silence.noticed_after is None:
            return [Strength(asked="silence", measured=None)]
        measured = f"Unknown after {units.format_seconds(silence.noticed_after)}"
        return [Strength(asked="silence", measured=measured, told=f"The node's Ready condition became {measured}")]

    return Plan(
        mechanism=silence,
        summary=f"{name} stops reporting",
        duration=duration,
        targets=[
            objects.title_of(node),
            *(f"{objects.title_of(pod)} in {pod['metadata']['namespace']}" for pod in pods),
        ],
        objections=[danger, *objections_to(ctx, node, pods), *objections_to_evictions(pods, _UNREACHABLE, duration)],
        exclusive=one_sick_node(),
        strength=noticed,
        if_no_hits="The node stayed Ready. Kubernetes takes about 50 s to notice, so give a longer duration.",
    )
