"""Tells which workloads keep data, so that a second pod beside the first would split it or wait for its volume."""

from . import programs
from .routes import main_container
from .workload import Workload


def keeps_data(workload: Workload) -> bool:
    """Return whether it keeps data that a second pod cannot share. The fact `singleton: false` says that one can."""
    if any(claim.is_for_one_node for claim in workload.shared_claims):
        return True
    if workload.facts.singleton is False:
        return False
    return bool(workload.claim_templates or programs.is_store(main_container(workload.pod)))
