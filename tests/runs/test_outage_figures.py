"""One outage has one set of figures, although a probe fails as soon as it is sure."""

import re
from types import SimpleNamespace

import pytest

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.final_figures import FinalFigures
from chaoskube_faults._faults.activities.probing import Outage, ProbeOutcome
from chaoskube_faults._faults.lifecycle.plan import delay_strength
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.observers.outages import describe_outage
from chaoskube_faults._runs.reports.users import headline, seen_by_users
from chaoskube_faults._runs.reports.wording import explanation
from chaoskube_faults._runs.verdicts.judging import judge
from chaoskube_faults.workload.probes import availability_told
from support.commands import activity, cli, experiment, results_in, saved
from support.journals import FAULT, journal

FAILURES = {"requests": 675, "failed": 85, "failed_share": 0.425, "failures": {"timed out": 77, "5xx": 8}}
ENTRY = {"namespace": "shop", "name": "service/web", "outage_seconds": 4, "outages": [(1, 5)], "blind": [], **FAILURES}


def test_the_figures_do_not_depend_on_how_long_the_run_went_on():
    told = describe_outage(ENTRY)
    assert told.startswith("service/web failed 85 requests over 4s (77 timed out, 8 answered with 5xx), which is 42%")
    later = {"availability": [ENTRY | {"requests": 9000}]}
    assert seen_by_users(later) == [f"{told}."]
    assert told.startswith(headline(later))


WORKLOAD = {"name": "deployment/web", "outage_seconds": 0, "outages": [], "blind": [], "floor": 1, "lowest": 0}


def test_what_our_own_evictions_cost_is_told_apart_from_the_faults_effect():
    workload = WORKLOAD | {"replacement_seconds": 20.1}
    service = ENTRY | {"outages": [], "requests": 170, "failed_in_replacements": 9}
    calm, *costs = seen_by_users({"availability": [workload, service]})
    assert calm == "the fault caused deployment/web no outage, service/web answered all 170 requests."
    assert [cost.partition(" while the experiment itself replaced pods")[0] for cost in costs] == [
        "Not counted: deployment/web had too few Ready pods for 20.1s",
        "Not counted: service/web failed 9 requests",
    ]
    assert availability_told(workload, 0).startswith("deployment/web always had at least 1 Ready pod, leaving out")


def test_a_pass_names_the_outage_that_it_allows():
    told = availability_told(WORKLOAD | {"outages": [(1, 29)], "outage_seconds": 28}, 90)
    assert told == "deployment/web had no Ready pod for 28s, and the probe allows 90s"


def test_a_measurement_that_only_counts_is_not_said_twice():
    fault = FAULT | {"strength": [{"asked": "no answer", "measured": "3 requests queued"}]}
    assert "Fault: slow. It took effect (3 requests queued)." in explanation(judge(journal(), faults=[fault]))


def test_a_measurement_says_what_was_measured():
    totals = [SimpleNamespace(delay=SimpleNamespace(p50=2.011, p99=2.064))]
    lines = explanation(judge(journal(), faults=[FAULT | {"strength": delay_strength(2)(totals)}]))
    told = "It added a delay of 2.011s at the median, and 2.064s at the 99th percentile."
    assert f"Fault: slow. It took effect 3 times. {told}" in lines


def test_a_probe_that_fails_during_an_outage_logs_no_figure_and_gets_the_final_ones(caplog):
    @probe(frozenset())
    def in_an_outage(ctx):
        outage = Outage("it is down", lambda: ProbeOutcome(False, "down for 4s", 4))
        return ProbeOutcome(False, "down for 2.7s", 2.7, outage=outage)

    run, configuration = Run(), {}
    run.adopt(configuration, [])
    run.supervise(dry=False)
    assert not in_an_outage(configuration=configuration)
    note = run.last.note
    FinalFigures.of(run).fill_in()
    assert run.close() == []
    assert (note["message"], note["measured"]) == ("down for 4s", 4)
    assert ("it is down" in caplog.text, "2.7" in caplog.text) == (True, False)


@pytest.mark.thorough
def test_an_outage_that_outlasts_the_probes_is_told_alike_everywhere(cluster, ns, tmp_path):
    cluster.workload(container={"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}})
    cluster.service()
    probes = [
        activity("traffic.probes.requests_succeed", tolerance=True, ns=ns, service="web", rate=20),
        activity("workload.probes.stays_available", tolerance=True, ns=ns, workload="web"),
    ]
    deny = activity("webhook.actions.inject_webhook_latency", ns=ns, label_selector="app=web", outcome="deny")
    delete = activity("termination.actions.delete_pods", ns=ns, label_selector="app=web") | {"pauses": {"after": 2}}
    content = experiment(deny, delete, *probes, hypothesis=probes)

    output = cli("run", saved(tmp_path, content), "--report-dir", tmp_path / "out", expect=1)

    (result,) = results_in(tmp_path / "out")
    everything = output + "".join(file.read_text() for file in (tmp_path / "out").glob("[!.]*"))
    for entry, figures in zip(
        result["availability"], [r"failed \d+ requests? over [\d.]+m?s", r"no Ready pod for [\d.]+m?s"], strict=True
    ):
        assert set(re.findall(figures, everything)) == set(re.findall(figures, describe_outage(entry)))
        assert describe_outage(entry) in [probe["message"] for probe in result["probes"]]
