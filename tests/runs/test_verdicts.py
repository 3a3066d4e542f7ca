"""No false green, under `run` and under plain `chaos run`."""

import json

import pytest

from support.commands import BIN, activity, chaos_run, cli, experiment, results_in, run, saved, shell


@pytest.fixture
def slow(ns):
    return activity("webhook.actions.inject_webhook_latency", ns=ns, delay="${delay}")


@pytest.fixture
def hit(ns):
    return activity("webhook.probes.admitted_within", ns=ns, limit=30)


def of(*method, **fields):
    return experiment(*method, configuration={"delay": "10ms"}, **fields)


def test_held_is_the_only_zero(slow, hit, tmp_path):
    journal = chaos_run(tmp_path, of(slow, hit))
    assert (journal["status"], journal["chaoskube"]["verdict"]) == ("completed", "held")
    assert journal["run"][0]["output"]["hits"] == 1


def test_the_stop_button_also_stops_the_method(slow, hit, tmp_path):
    content = of(slow, hit, shell(f"{BIN}/chaoskube-faults cleanup"), shell("touch went-on"))
    assert "ended early: someone ran cleanup" in run(tmp_path, content, cwd=tmp_path, expect=3)["cause"]
    assert not (tmp_path / "went-on").exists()


def test_a_fault_that_hit_nothing(slow, tmp_path):
    result = chaos_run(tmp_path, of(slow), expect=1)["chaoskube"]
    assert result["verdict"] == "inconclusive"
    assert "never took effect" in result["cause"]


def test_an_action_that_failed(slow, hit, ns, tmp_path):
    failing = activity("chaosk8s.deployment.actions.scale_deployment", name="none", replicas=1, ns=ns)
    result = chaos_run(tmp_path, of(slow, hit, failing), expect=1)["chaoskube"]
    assert 'The action "scale_deployment" failed' in result["cause"]


def test_a_steady_state_that_never_held(slow, ns, tmp_path):
    unmet = [activity("workload.probes.pods_ready", tolerance=True, ns=ns, within=0)]
    result = chaos_run(tmp_path, of(slow, hypothesis=unmet), expect=1)["chaoskube"]
    assert (result["verdict"], result["faults"]) == ("inconclusive", [])
    assert "did not hold before any fault" in result["cause"]


def test_a_deviation_only_during_the_method(slow, hit, tmp_path):
    probe = shell("if [ -e broken ]; then touch seen; exit 1; fi", "probe", tolerance=0)
    briefly = shell("touch broken; until [ -e seen ]; do sleep 0.1; done; rm broken")
    journal = chaos_run(
        tmp_path, of(slow, hit, briefly, hypothesis=[probe]), "--hypothesis-strategy=continuously", expect=1
    )
    assert journal["steady_states"]["after"]["steady_state_met"]
    assert journal["chaoskube"]["verdict"] == "deviated"


def test_without_the_control_the_fault_still_ends_and_the_journal_still_tells(cluster, slow, hit, tmp_path):
    waited = activity("actions.wait_for_hits")
    chaos_run(tmp_path, of(slow, hit, waited, control=None))
    assert cluster.ours() == []
    assert "HELD" in cli("report", "journal.json", cwd=tmp_path)
    assert "Cleanup was not verified" in (tmp_path / "reports/summary.md").read_text()


def test_several_experiments_give_the_worst_exit_code(slow, hit, tmp_path):
    (folder := tmp_path / "all").mkdir()
    strict = hit | {"tolerance": False}
    saved(folder, of(slow, strict), "1-deviates.json")
    saved(folder, of(), "2-has-no-fault.json")
    output = cli("run", folder, "--report-dir", tmp_path, expect=3)
    assert [result["verdict"] for result in results_in(tmp_path)] == ["deviated", "inconclusive"]
    assert "\x1b" not in output
    assert "1-deviates      deviated" in output
    assert "steady_states" in json.loads((tmp_path / "journal-01-1-deviates.json").read_text())


def test_a_later_steps_problem_refuses_the_whole_run(cluster, slow, tmp_path):
    typo = activity("storage.actions.delay_provisioning", ns="defualt", delay=1)
    content = of(shell("touch ran"), slow, typo, rollbacks=[shell("touch ran")])
    content["method"][:1] = []
    result = run(tmp_path, content, cwd=tmp_path, expect=2)
    assert result["cause"] == "The namespace 'defualt' does not exist: did you mean default?"
    assert result["faults"] == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.thorough
def test_the_breaking_point_of_a_delay_is_the_webhooks_timeout(ns, tmp_path):
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay="${delay}", timeout=2, failure_policy="Fail")
    admitted = [activity("webhook.probes.admitted_within", tolerance=True, ns=ns, limit=30)]
    path = saved(tmp_path, of(slow, hypothesis=admitted))
    search = ["--var", "delay", "--from", "200ms", "--to", "2.6s", "--precision", 50, "--require", "2.6s"]
    output = cli("find-limit", path, *search, "--report-dir", tmp_path, expect=1)
    assert "pass with delay at 1.4s, and fail at 2.6s. They fail at 2.6s," in output
    assert "<failure" in (tmp_path / "junit.xml").read_text()
