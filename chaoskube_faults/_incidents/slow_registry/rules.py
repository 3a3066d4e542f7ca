"""Why a workload falls below its floor, or fails its rollout, while its new image downloads slowly."""

from chaoskube_faults._kube.model import Workload

from ..audited import COLD_PULL_SECONDS, SLOW_REGISTRY
from ..shared_rules.changes import patch
from ..shared_rules.floor import ABOUT_THE_FLOOR, recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.pulling import pulls_an_image
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES


def short_progress_deadline(workload: Workload) -> Cause | None:
    if not workload.has_progress_deadline or (deadline := workload.progress_deadline) >= COLD_PULL_SECONDS:
        return None
    reason = (
        f"A rollout of {workload.title} is marked as failed if its new image takes {COLD_PULL_SECONDS} s to pull, "
        f"because Kubernetes waits only {deadline} s for progress (spec.progressDeadlineSeconds is {deadline})."
    )
    summary = f"Set spec.progressDeadlineSeconds: 600 on {workload.title}."
    cost = "A rollout that is really stuck is reported as failed only after 10 minutes."
    return Cause(reason, [patch(workload, "deadline", {"spec": {"progressDeadlineSeconds": 600}}, summary, cost)])


PREDICTION = Prediction(
    incident=SLOW_REGISTRY,
    applies_to=lambda workload: workload.can_roll and pulls_an_image(workload),
    rules=[recreate_strategy, rollout_below_floor, short_progress_deadline, *ROLLOUT_RULES],
    why_it_holds=why_a_rollout_keeps_the_floor,
    assumptions=[*ABOUT_THE_FLOOR, *ROLLOUT_ASSUMPTIONS],
)
