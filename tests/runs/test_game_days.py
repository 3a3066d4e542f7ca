"""Steering a run from other terminals and with keys, and its debrief."""

import json
import os
import pty
import re
import signal
import subprocess
import time

import pytest
import yaml

from chaoskube_faults._faults.records import inventory
from chaoskube_faults._kube import ApiError, View, kube, record
from support.cluster import eventually, pod_spec
from support.commands import activity, chaos_run, cli, experiment, read_until, results_in, run, saved, shell, start
from support.marks import each_of
from support.stage import FAULTS, stage_in

HIT = activity("actions.wait_for_hits")


def slow(ns, name="slow", **arguments):
    return activity("webhook.actions.inject_webhook_latency", name, ns=ns, **{"delay": 0.1} | arguments)


def stepping(folder, content):
    path = saved(folder, content)
    return start("run", "--step", path, "--report-dir", ".", stdin=subprocess.PIPE, cwd=folder)


def press(runner, keys, until):
    print(end=keys, file=runner.stdin, flush=True)
    return read_until(runner, until)


def seconds_to_create_a_pod(cluster):
    began, metadata = time.monotonic(), {"name": "trial", "namespace": cluster.ns}
    cluster.api.create(kube.PODS, {"metadata": metadata, "spec": pod_spec()}, dryRun="All")
    return time.monotonic() - began


def test_a_game_day_reaches_its_third_act_and_its_report_tells_what_the_team_did(cluster, ns, tmp_path):
    cluster.workload()
    cluster.service()
    cluster.ready()
    quota = activity("workload.actions.exhaust_quota", "no room", ns=ns)
    method = [slow(ns) | {"act": "One"}, HIT, shell("touch skipped") | {"act": "Two"}, quota, HIT]
    runner = stepping(tmp_path, experiment(*method, shell("echo >> third") | {"act": "Three"}))

    read_until(runner, "Next: slow")
    status = json.loads(cli("status", "--json"))
    assert (status["faults"], status["runs"][0]["namespaces"], "slow" in str(status)) == ([], [ns], False)
    press(runner, "\r", "Next: wait_for_hits")  # what Enter gives in a terminal under Python 3.12.1
    assert "after 1.5s" in cli("adjust", "inject_webhook_latency", "delay=1.5s", "duration=20m")
    assert seconds_to_create_a_pod(cluster) >= 1.5
    (fault,) = [found for found in inventory.list_records(cluster.api) if found.state == "in force"]
    assert fault.seconds_left > 600
    shown = cli("status", "--players")
    assert (bool(re.search(r"web +UP +1 of 1", shown)), re.findall("webhook|[Ff]ault|One", shown)) == (True, [])
    cli("note", "--noticed", "<b>pods</b> are slow")
    cluster.kubectl("scale", "deployment/web", "--replicas=2")
    cli("cleanup", fault.name)
    press(runner, "\ns\n", "In force")
    cluster.kubectl("scale", "deployment/web", "--replicas=3")
    press(runner, "\n", "Next: echo")
    press(runner, "l", "Ended")
    assert cluster.list(kube.QUOTAS) == []
    output = runner.communicate("\nr\n")[0]

    assert (runner.returncode, cluster.ours()) == (0, []), output
    assert ((tmp_path / "third").read_text(), (tmp_path / "skipped").exists()) == ("\n\n", False)
    (result,) = results_in(tmp_path)
    assert 'skipped these steps: "touch skipped".' in result["cause"]
    assert [fault["ended_because"] for fault in result["faults"]] == ["the facilitator lifted it"] * 2
    assert result["faults"][0]["strength"][0]["asked"] == "100ms, then 1.5s"
    acts = [(act["name"], act["noticed"] is not None) for act in result["debrief"]["acts"]]
    assert acts == [("One", True), ("Two", False), ("Three", False)]
    changes = [entry["text"] for entry in result["debrief"]["logbook"] if entry["kind"] == "change"]
    assert changes == [f"deployment/web in {ns}: spec.replicas {count} → {count + 1}" for count in (1, 2)]
    assert "&lt;b&gt;pods&lt;/b&gt; are slow" in (tmp_path / "report.html").read_text()


def test_the_stop_button_ends_a_stepped_run_that_has_no_fault_yet(cluster, ns, tmp_path):
    runner = stepping(tmp_path, experiment(slow(ns)))
    read_until(runner, "Next: slow")

    assert "Stopped the run of A test" in cli("cleanup")

    assert (runner.wait(), cluster.ours()) == (3, [])
    assert "someone ran cleanup" in results_in(tmp_path)[0]["cause"]
    assert "No experiment is running" in cli("note", "too late", expect=2)


@pytest.mark.thorough
def test_the_stop_button_ends_a_stepped_run_that_is_running_on(cluster, ns, tmp_path):
    runner = stepping(tmp_path, experiment(slow(ns) | {"pauses": {"after": 300}}, shell("touch went-on")))
    press(runner, "c", "In force")

    cli("cleanup")

    assert (runner.wait(), cluster.ours(), (tmp_path / "went-on").exists()) == (3, [], False)


@pytest.mark.thorough
def test_in_a_terminal_a_pause_is_held_and_cut_short_and_a_repeated_fault_is_not_doubled(cluster, ns, tmp_path):
    def await_shown(text):
        seen = ""
        while text not in seen:
            seen += os.read(terminal, 65536).decode(errors="replace")

    def type_and_await(key, text):
        os.write(terminal, key)
        await_shown(text)

    terminal, its_end = pty.openpty()
    path = saved(tmp_path, experiment(slow(ns) | {"pauses": {"after": 300}}, activity("actions.lift_faults")))
    ends = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    runner = start("run", "--step", path, "--report-dir", tmp_path, env={"TERM": "xterm"}, **ends)
    await_shown("Enter: go on")
    type_and_await(b"\r", "Waiting for")
    type_and_await(b"p", "PAUSED")
    type_and_await(b"s", "s: skip it")
    type_and_await(b"r", "Waiting for")
    assert len(cluster.list(kube.MUTATING)) == 1
    seconds_to_create_a_pod(cluster)
    type_and_await(b"s", "s: skip it")
    type_and_await(b"c", "Report:")
    assert (runner.wait(), len(results_in(tmp_path)[0]["faults"])) == (0, 1)


def test_inject_holds_a_fault_until_ctrl_c_and_saves_what_was_done(cluster, ns, tmp_path):
    cluster.workload(replicas=2)
    first, _ = cluster.ready(count=2)
    typed = "inject-webhook-latency", "delay=", "100ms", "label_selector=app=web", "-n", ns
    runner = start("inject", *typed, "--report-dir", ".", "--save", "again.yaml", cwd=tmp_path)
    read_until(runner, "Ctrl-C ends it")
    assert "These can: delay, jitter" in cli("adjust", "inject_webhook_latency", "ns=other", expect=2)
    cli("adjust", "inject_webhook_latency", "delay=200ms")
    cluster.kubectl("delete", "pod", first["metadata"]["name"])
    cluster.ready(count=2)

    runner.send_signal(signal.SIGINT)
    output = runner.communicate()[0]

    assert (runner.returncode, cluster.ours()) == (0, []), output
    (result,) = results_in(tmp_path)
    assert (result["verdict"], result["probes"][0]["name"]) == ("held", f"deployment/web in {ns} stays available")
    method = yaml.safe_load((tmp_path / "again.yaml").read_text())["method"]
    functions = ["inject_webhook_latency", "adjust_fault", "evict_pods", "lift_faults"]
    assert [step["provider"]["func"] for step in method] == functions
    assert "Nothing stands in the way" in cli("plan", tmp_path / "again.yaml")


@pytest.mark.thorough
def test_inject_is_guarded_and_ends_when_its_time_is_cut(cluster, ns):
    assert "system-namespace" in cli("inject", "exhaust_quota", "ns=kube-system", expect=2)
    runner = start("inject", "exhaust_quota", f"ns={ns}")
    read_until(runner, "Ctrl-C ends it")
    assert "long-duration" in cli("adjust", "exhaust_quota", "duration=2h", expect=2)

    cli("adjust", "exhaust_quota", "duration=1s")

    assert "its duration ran out" in runner.communicate()[0]
    assert (runner.returncode, cluster.ours()) == (0, [])


@pytest.mark.thorough
def test_a_webhook_that_fails_closed_lets_nothing_through_while_it_is_adjusted(cluster, ns):
    runner = start("inject", "inject_webhook_latency", f"ns={ns}", "outcome=deny", "delay=10ms")
    read_until(runner, "Ctrl-C ends it")
    adjusting, calls = start("adjust", "inject_webhook_latency", "delay=20ms"), 0
    while adjusting.poll() is None:
        with pytest.raises(ApiError, match="injected by"):
            seconds_to_create_a_pod(cluster)
        calls += 1
    runner.terminate()
    runner.communicate()
    assert (adjusting.returncode, calls > 10, runner.returncode) == (0, True, 0)


@each_of(FAULTS, thorough=FAULTS)
def test_each_fault_takes_a_new_strength_and_more_time(name, cluster, tmp_path):
    stronger = {"bandwidth": "1MB/s", "seconds": "50", "delay": "2s"}
    with stage_in(cluster, tmp_path) as stage:
        stage.prepare(name)
        given, before = stage.fault(name)["provider"]["arguments"], stage.effects()
        runner = start("inject", name, *(f"{key}={value}" for key, value in (given | {"duration": 100}).items()))
        read_until(runner, "Ctrl-C ends it")
        changes = {key: value for key, value in stronger.items() if key in given}
        try:
            cli("adjust", name, "duration=150", *(f"{key}={value}" for key, value in changes.items()))
            (record_role,) = [
                found
                for found in inventory.RECORD_ROLES.list(cluster.api)
                if inventory.describe(found, cluster.api.now()).action == name
            ]
        finally:
            runner.terminate()
            output = runner.communicate()[0]
        rules, wanted = record.Record.of(record_role).rules, {"bandwidth": "1MB/s", "seconds": 50, "delay": 2}
        assert {key: rules[key] for key in changes} == {key: wanted[key] for key in changes}
        assert (record.Heartbeat.of(record_role).left > 100, runner.returncode) == (True, 0), output
        eventually(stage.effects, before)


@pytest.mark.thorough
def test_a_later_step_makes_the_same_fault_worse(cluster, ns, tmp_path):
    cluster.workload(replicas=2)
    cluster.service()
    cluster.ready(count=2)
    steps = [activity("traffic.actions.delay_endpoints", f"lag {n}", ns=ns, service="web", delay=n) for n in (1, 2)]
    evict = activity("workload.actions.evict_pods", ns=ns, workload="web")

    (fault,) = run(tmp_path, experiment(steps[0], evict, HIT, steps[1]))["faults"]

    assert (fault["summary"][-9:], fault["adjustments"][0]["was"][-9:]) == ("lag by 2s", "lag by 1s")


@pytest.mark.thorough
def test_a_fault_whose_webhook_someone_deletes_is_over(cluster, ns, tmp_path):
    removal = shell("kubectl delete mutatingwebhookconfigurations -l chaoskube-faults/fault")
    content = experiment(slow(ns), removal | {"pauses": {"after": 300}})
    assert "someone deleted mutatingwebhookconfiguration/" in run(tmp_path, content, expect=3)["cause"]


@each_of(["activities", "actions"], "mode", thorough={"activities"})
def test_a_dry_run_exits_0_and_writes_nothing(mode, cluster, ns, tmp_path):
    cluster.service()
    requests = activity("traffic.probes.requests_succeed", ns=ns, service="web", tolerance=True)
    ready = activity("workload.probes.pods_ready", ns=ns, label_selector="app=chaoskube-web", tolerance=True)
    fixtures = {"manifests": "manifests/web.yaml", "ns": ns}
    content = experiment(slow(ns) | {"act": "One"}, HIT, ready, hypothesis=[requests, ready], control=fixtures)
    made = []
    with View(cluster.api, inventory.RECORD_ROLES, listener=lambda record_role, _: made.append(record_role)):
        journal = chaos_run(tmp_path, content, "--dry", mode)
    assert (made, journal["status"]) == ([], "completed")
    assert journal["chaoskube"]["cause"].startswith("This was a dry run.")
    chaos_run(tmp_path, experiment(slow("kube-system")), "--dry", mode, expect=1)
