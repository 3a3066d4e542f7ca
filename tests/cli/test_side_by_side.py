"""Which experiments may run at the same time."""

from chaoskube_faults._runs.checks.independence import is_self_contained
from chaoskube_faults._runs.experiment import Experiment
from support.commands import activity, experiment, shell


def slow_admission(ns, *more):
    fault = activity("webhook.actions.inject_webhook_latency", ns=ns, delay=0.1)
    return experiment(fault, *more, title=f"In {ns}")


def test_what_may_prepare_a_later_experiment_is_not_self_contained(tmp_path):
    def verdict(*steps):
        return is_self_contained(Experiment(tmp_path / "a.json", slow_admission("a", *steps)))

    assert verdict()
    assert not verdict(shell("true"))
    assert not verdict(activity("workload.actions.start_job", ns="a", workload="cronjob/seed"))
