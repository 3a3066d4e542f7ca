"""What a replay says of one workload."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from chaoskube_faults._audit.findings import Evidence, Verdict
from chaoskube_faults._kube.model import Workload


class Proved(NamedTuple):
    verdict: Verdict
    evidence: Evidence
    advice: str | None = None
    name: str | None = None  # of its cause
    affects: Sequence[str] = ()

    @property
    def was_cut_short(self) -> bool:
        """Whether the replay failed, as on a busy machine. One that ends in a doubt would end in it again."""
        return self.verdict == "inconclusive" and not self.evidence["met"]


def unproved(batch: Sequence[Workload], cause: str) -> dict[str, Proved]:
    now = time.time()
    evidence = Evidence(cause=cause, met="", rests_on="", warnings=[], availability=[], began=now, ended=now)
    return {workload.key: Proved("inconclusive", evidence.copy()) for workload in batch}


def resting_on_stand_ins(images: Sequence[str]) -> str:
    return (
        f"A small test server (a stand-in) ran in place of {', '.join(images)}, "
        "so the real program's start-up and shutdown were not tested."
    )
