"""What a verdict says under each hypothesis strategy."""

import pytest
from chaoslib.types import Dry

from chaoskube_faults._runs.checks.experiment_warnings import warnings_about
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.verdicts.judging import judge
from support.commands import activity, experiment, saved
from support.journals import BROKEN, FAULT, MET, journal


def at(second, run=MET):
    """The fault lasts from second 5 to second 50."""
    return run | dict.fromkeys(("start", "end"), f"2027-01-15T08:00:{second:02}+00:00")


def checked(before=None, during=(), after=None, **fields):
    """As Chaos Toolkit writes it: a hypothesis that was left out is null."""
    states = {"before": before and {"probes": [before]}, "after": after and {"probes": [after]}}
    return journal(**fields) | {"steady_states": states | {"during": [{"probes": [run]} for run in during]}}


@pytest.mark.parametrize(
    ("content", "verdict", "cause"),
    [
        (checked(at(1)), "inconclusive", "`before-method-only` checks the hypothesis only before"),
        (
            checked(at(1), run=[at(9)]),
            "held",
            "in the method were checked, since the strategy `before-",
        ),
        (checked(at(1), run=[at(9, BROKEN)]), "deviated", '" failed: pod/a is not ready'),
        (checked(), "inconclusive", "`skip` never checks"),
        (checked(during=[at(1), at(3)]), "inconclusive", "`during-method-only` stops with the method"),
        (checked(during=[at(9, BROKEN)]), "deviated", "no check showed that it passed before"),
        (checked(during=[at(1), at(9, BROKEN)]), "deviated", '" failed: pod/a is not ready'),
        (checked(during=[at(1), at(55)]), "held", "shows only recovery"),
        (checked(after=at(9, BROKEN)), "deviated", "no check showed that it passed before"),
        (checked(experiment=experiment(hypothesis=[])), "inconclusive", "Add a steady-state hypothesis"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_fits_the_strategy(content, verdict, cause):
    result = judge(content, faults=[FAULT], residue=[])
    assert result["verdict"] == verdict
    assert cause in result["cause"]


@pytest.mark.parametrize("content", [checked(at(1), [at(9), at(55)], at(56)), checked(during=[at(9), at(55)])])
def test_a_check_under_the_fault_counts_although_later_ones_followed(content):
    assert (
        judge(content, faults=[FAULT], residue=[])["cause"]
        == "Every probe passed. The fault took effect 3 times: slow."
    )


def test_the_strategy_comes_before_the_hits_that_its_probes_would_have_made():
    assert "before-method-only" in judge(checked(at(1)), faults=[FAULT | {"hits": 0}], residue=[])["cause"]


@pytest.mark.parametrize(("dry", "verdict"), [(Dry.PAUSE, "held"), ("pause", "held"), (Dry.PROBES, "inconclusive")])
def test_a_run_without_its_pauses_is_judged_as_any_other(dry, verdict):
    assert judge(journal(experiment=experiment(dry=dry)), faults=[FAULT], residue=[])["verdict"] == verdict


@pytest.mark.parametrize(("strategy", "count"), [("before-method-only", 1), ("skip", 1), ("after-method-only", 0)])
def test_plan_warns_of_a_strategy_that_checks_nothing(tmp_path, strategy, count):
    content = experiment(activity("actions.lift_faults"), runtime={"hypothesis": {"strategy": strategy}})
    doubts = warnings_about(content, Experiment.read(saved(tmp_path, content)).check())
    assert [strategy in doubt for doubt in doubts] == [True] * count


def test_a_probe_that_watched_before_the_fault_is_not_said_to_have_failed_already():
    watching = BROKEN | {"chaoskube": BROKEN["chaoskube"] | {"held_before": True}}
    assert judge(checked(after=at(9, watching)), faults=[FAULT])["cause"].endswith("failed: pod/a is not ready")
