import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._kube import units
from chaoskube_faults._runs.bisection import Search


def search(verdict_at, low="1s", high="9s", required=None, precision=0.1):
    def attempt(value):
        verdict = verdict_at(chosen.scale.parse(value))
        return {"verdict": {True: "held", False: "deviated"}.get(verdict, verdict), "cause": "why"}

    chosen = Search("x", low, high, precision, required)
    return chosen.run(attempt)


@given(st.floats(20_000, 1_000_000))
def test_the_answer_brackets_the_true_limit_in_the_users_units(limit):
    found = search(lambda rate: rate >= limit, "128kbit/s", "10Mbit/s")
    holds, breaks = units.parse_rate(found["holds"]), units.parse_rate(found["breaks"])
    assert holds * 0.9 <= breaks < limit <= holds
    assert found["holds"].endswith("bit/s")
    assert found["exit_code"] == 0


@pytest.mark.parametrize(("required", "code"), [("2s", 0), ("4.1s", 0), ("4.2s", 1), ("8s", 1)])
def test_a_required_margin(required, code):
    assert search(lambda delay: delay < 4.15, required=required)["exit_code"] == code


@pytest.mark.parametrize(
    ("verdict_at", "message", "code"),
    [
        (lambda _: True, "pass with x at both 1s and 9s", 3),
        (lambda _: False, "fail with x at both 1s and 9s", 3),
        (lambda delay: delay < 2 or 4.5 < delay < 6, "contradict each other", 3),
        (lambda delay: "inconclusive" if delay == 5 else delay < 5, "the trial at 5s was inconclusive", 3),
        (lambda delay: "unclean" if delay == 5 else delay < 5, "the trial at 5s was unclean", 4),
    ],
)
def test_no_limit_is_claimed_without_proof(verdict_at, message, code):
    found = search(verdict_at)
    assert message in found["message"]
    assert (found["holds"], found["exit_code"]) == (None, code)


def test_an_inconclusive_trial_is_tried_again():
    doubts = ["inconclusive"]
    found = search(lambda count: doubts.pop() if doubts else count < 4, "1", "9")
    assert (found["holds"], found["breaks"]) == ("3", "4")
    assert [trial["value"] for trial in found["trials"][:2]] == ["1", "1"]


def test_a_value_of_whole_seconds_is_tried_only_at_those():
    def is_whole(value):
        return units.parse_seconds(value) % 1 == 0

    found = Search("timeout", "9s", "30s", 0.01, accepts=is_whole).run(
        lambda value: {"verdict": "held" if units.parse_seconds(value) < 18 else "deviated", "cause": "why"}
    )
    assert (found["holds"], found["breaks"]) == ("17s", "18s")
    assert all(is_whole(trial["value"]) for trial in found["trials"])


def test_a_search_that_is_cut_short_keeps_what_it_learnt():
    found = search(lambda delay: "refused" if delay == 3 else delay < 4)
    assert (found["holds"], found["so_far"]) == (None, {"holds": "1s", "breaks": "5s"})
    assert "So far, the probes pass at 1s and fail at 5s" in found["message"]
