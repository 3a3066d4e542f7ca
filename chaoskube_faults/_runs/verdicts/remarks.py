"""Writes what a reader must know before trusting a pass, as sentences for the verdict's cause."""

from collections.abc import Iterator, Sequence

from chaoskube_faults._faults.lifecycle.fault import FaultResult
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.owners import is_reached
from chaoskube_shared.lines import MAX_HIT_SUBJECTS, Hit


def on_hits(action: str, hits: Sequence[Hit], probed: Sequence[Workload]) -> Iterator[str]:
    if not hits or len(hits) >= MAX_HIT_SUBJECTS:  # then not all are known
        return
    real = [hit for hit in hits if not hit.dry_run and not hit.name.startswith("canary-")]
    if not real:
        own = "the dry-run request of a probe" if hits[0].dry_run else "the experiment's own test pod (canary)"
        yield f"The fault {action} affected only {own}, so no real workload was tested against it."
    elif probed and all(is_reached(workload, hit) is False for hit in real for workload in probed):
        titles, subjects = listed(sorted({one.title for one in probed}), 3), listed(list(map(str, real)), 3)
        yield (
            f"The fault {action} affected none of the workloads that the probes check ({titles}), so they were not "
            f"tested against it. It affected {subjects}."
        )


def on_expiry(fault: FaultResult, availability: Sequence[Availability]) -> Iterator[str]:
    if ended := fault["ended"]:
        for entry in availability:
            if any(began < ended < until for began, until in entry["outages"]):
                state = "had no pod" if entry.get("lowest") == 0 else "was down"
                yield f"{entry['name']} {state}, and came back only after the fault {fault['action']} had ended."


def on_stand_ins(usual_advice: str, *, beside_real_images: bool) -> str:
    """Say why a fault that waits for a program's calls took no effect. The usual advice helps only real programs."""
    reason = (
        "The small test server that `--images stand-in` runs in place of an image calls nothing: no Service, no DNS "
        "server and no API server. Run the real image of the program that makes the calls, with --load or `--images "
        "pull`."
    )
    return f"{reason} If that program's image is real already: {usual_advice}" if beside_real_images else reason
