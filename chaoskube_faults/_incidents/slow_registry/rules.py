"""Why a workload falls below its floor, or fails its rollout, while its new image downloads slowly."""

from chaoskube_faults._kube.model import Workload

from ..shared_rules.changes import patch
from ..shared_rules.floor import ABOUT_THE_FLOOR, recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.pulling import pulls_an_image
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES
from .scenario import COLD_PULL_SECONDS, SLOW_REGISTRY


def short_progress_deadline(workload: Workload) -> Cause | None:
    if not workload.has_progress_deadline or (deadline := workload.progress_deadline) >= COLD_PULL_SECONDS:
        return None
    longer, cost = {"spec": {"progressDeadlineSeconds": 600}}, "A rollout that is stuck is reported later."
    return Cause(
        f"spec.progressDeadlineSeconds is {deadline}, so a pull of {COLD_PULL_SECONDS} s fails the rollout.",
        [patch(workload, "deadline", longer, "Set spec.progressDeadlineSeconds: 600.", cost)],
    )


PREDICTION = Prediction(
    scenario=SLOW_REGISTRY,
    applies_to=lambda workload: workload.can_roll and pulls_an_image(workload),
    rules=[recreate_strategy, rollout_below_floor, short_progress_deadline, *ROLLOUT_RULES],
    why_it_holds=why_a_rollout_keeps_the_floor,
    assumptions=[*ABOUT_THE_FLOOR, *ROLLOUT_ASSUMPTIONS],
)
