"""Tells which workloads keep data, which a second pod would split, and which of them lose it with their pod."""

from . import programs
from .pods import Pod
from .routes import main_container
from .workload import Workload

_GO_WITH_THE_POD = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}


def keeps_data(workload: Workload) -> bool:
    """Return whether it keeps data that a second pod cannot share. The fact `singleton: false` says that one can."""
    if any(claim.is_for_one_node for claim in workload.shared_claims):
        return True
    if workload.facts.singleton is False:
        return False
    return bool(workload.claim_templates or programs.is_store(main_container(workload.pod)))


def loses_data(workload: Workload) -> bool:
    """Return whether it is a store whose data is erased whenever a pod is replaced."""
    return not workload.claim_templates and takes_its_data_along(workload.pod)


def takes_its_data_along(pod: Pod) -> bool:
    """Return whether it runs a store that writes to no volume which outlasts the pod."""
    store = main_container(pod)
    lasting = {volume.get("name") for volume in pod.volumes if _GO_WITH_THE_POD.isdisjoint(volume)}
    mounts = (mount for key in ("volumeMounts", "volumeDevices") for mount in store.raw.get(key) or ())
    return programs.stores_on_disk(store) and not any(
        mount.get("name") in lasting and not mount.get("readOnly") for mount in mounts
    )
