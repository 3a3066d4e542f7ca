"""Holds the actions that happen to workloads, and the one that creates temporary ones."""

from chaoskube_faults._faults.activities.activity import Work, action
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.manifests import load_manifests, objections_to
from chaoskube_faults._faults.lifecycle.fixtures import TO_CREATE_FIXTURES
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.values import Namespace, Several, Text
from chaoskube_faults._kube import objects

from ._jobs import start_job
from ._quota import exhaust_quota
from ._triggers import evict_pods, roll_out

__all__ = ["create_workloads", "evict_pods", "exhaust_quota", "roll_out", "start_job"]


@action(TO_CREATE_FIXTURES)
def create_workloads(ctx: Context, manifests: Several[Text], ns: Namespace = "default") -> Work:
    """Create the Kubernetes objects in the files or folders `manifests`, and remove them when the run ends.

    It refuses if one of them exists already. Objects that name no namespace go into `ns`. `${name}` in a manifest is
    replaced by that value of the experiment's `configuration`.
    """
    if not (found := load_manifests(manifests, ctx.run.folders, ctx.configuration)):
        raise Refused(
            "create_workloads has nothing to create, because its `manifests` hold no object. Name a file or folder "
            "of Kubernetes manifests."
        )
    return Work(
        summary=f"create the objects in {', '.join(manifests)}",
        objections=objections_to(ctx, found, ns),
        creates=[objects.title_of(item) for item in found],
        manifests=found,
        do=lambda: {"created": ctx.fixtures.add(found, ns)},
    )
