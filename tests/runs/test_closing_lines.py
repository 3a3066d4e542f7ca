"""What a run says at its end about recovery, and about a fault that stand-ins could not meet."""

from types import SimpleNamespace

import pytest

from chaoskube_faults._faults.activities.probing import ProbeOutcome
from chaoskube_faults._runs.observers.recording import Recorded, Recording
from chaoskube_faults._runs.observers.recovery import summed_up
from chaoskube_faults._runs.verdicts.judging import judge
from support.journals import FAULT, journal

DB = ProbeOutcome(True, "db at once", 0)


@pytest.mark.parametrize(
    ("other", "told"),
    [
        (DB, "db at once"),
        (ProbeOutcome(True, "web at once", 0), "all pods that the probes check were Ready when the method ended"),
        (ProbeOutcome(True, "web after 4s", 4), "web after 4s, and no other pod that the probes check took longer"),
        (ProbeOutcome(False, "web never"), "web never"),
    ],
)
def test_recovery_singles_out_only_pods_that_were_slow(other, told):
    assert summed_up([DB, other], "the method")["message"] == told


@pytest.mark.parametrize(
    ("stand_ins", "has_real_images", "needs_calls", "said"),
    [
        ({"redis"}, False, True, ["calls nothing"]),
        ({"redis"}, True, True, ["calls nothing", "Send requests"]),
        ({"redis"}, False, False, ["Send requests"]),
        (set(), True, True, ["Send requests"]),
    ],
)
def test_a_fault_that_waits_for_calls_says_that_stand_ins_make_none(stand_ins, has_real_images, needs_calls, said):
    fault = FAULT | {"hits": 0, "if_no_hits": "Send requests."}
    active = SimpleNamespace(result=fault, plan=SimpleNamespace(needs_calls=needs_calls, if_no_hits="Send requests."))
    recording = Recording(SimpleNamespace(faults=[active], changes=[], steering_log=SimpleNamespace(entries=[])), {})
    recording.timeline = SimpleNamespace(stand_ins=stand_ins, saw_real_images=has_real_images, cordoned={})
    result = judge(journal(), faults=[fault])

    recording.add_to(result, Recorded([], [], None, 0, []), is_attended=False)

    assert [words for words in ("calls nothing", "Send requests") if words in result["cause"]] == said
