"""A drain that a busy machine slowed down tests nothing, so it clears no workload."""

from types import SimpleNamespace

import pytest

from chaoskube_faults._incidents.node_drain.scenario import KeepsItsFloorInDrains
from chaoskube_faults._incidents.shared_steps.replay import Inconclusive, ReplayAlone

KEPT = "It was never below its floor."


def judged(**seen):
    calm = {"floor": 1, "doubt": None, "is_alone": False, "was_refused_an_eviction": False}
    return KeepsItsFloorInDrains().judge(SimpleNamespace(demand=lambda *_, **__: KEPT, **calm | seen))


def test_a_workload_holds_if_a_budget_made_the_drain_wait():
    assert judged(was_refused_an_eviction=True) == KEPT


@pytest.mark.parametrize(("is_alone", "outcome"), [(False, ReplayAlone), (True, Inconclusive)])
def test_a_workload_whose_pods_all_went_unhindered_does_not_hold(is_alone, outcome):
    with pytest.raises(outcome):
        judged(is_alone=is_alone)
