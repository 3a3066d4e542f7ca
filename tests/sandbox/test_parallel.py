"""Experiments at the same time, each on a sandbox of its own."""

import signal

import pytest

from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sandbox.processes.parallel import most_sandboxes
from support.cluster import VERSIONS, eventually
from support.commands import ROOT, activity, cli, experiment, read_until, results_in, saved, start

pytestmark = [
    pytest.mark.own_sandbox,
    pytest.mark.thorough,
    pytest.mark.skipif(most_sandboxes(Options()) < 2, reason="no room for two sandboxes"),
]
RUN = ("run", "--sandbox", *VERSIONS, "--apply", ROOT / "experiments/manifests/web.yaml", "--report-dir", "out")


def eviction(folder, pause):
    evict = activity("workload.actions.evict_pods", ns="default", workload="deployment/chaoskube-web")
    ready = activity("workload.probes.pods_ready", tolerance=True, ns="default")
    return saved(folder, experiment(evict | {"pauses": {"after": pause}}, hypothesis=[ready]))


def test_each_gets_a_sandbox_and_a_var_file_cannot_lead_them_off_it(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / ".env").write_text(f"KUBECONFIG={tmp_path}/not-there\n")
    path = eviction(tmp_path, 5)

    output = cli(*RUN, path, path, "--var-file", ".env", cwd=tmp_path, env={"TMPDIR": str(temporary)})

    first, second = results_in(tmp_path / "out")
    assert first["cluster"]["name"] != second["cluster"]["name"]
    assert second["started"] < first["ended"]
    told = [part.count("HELD") for part in output.split("Method: evict_pods")]
    assert told[:2] == [0, 1], "the first is told to its end before the second"
    assert list(temporary.iterdir()) == []


def test_one_at_a_time_they_take_turns_on_one_sandbox(tmp_path):
    path = eviction(tmp_path, 0)

    cli(*RUN, path, path, "--one-at-a-time", cwd=tmp_path)

    first, second = results_in(tmp_path / "out")
    assert first["cluster"]["name"] == second["cluster"]["name"]
    assert first["ended"] <= second["started"]


def test_a_kill_leaves_no_sandbox(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    path = eviction(tmp_path, 300)

    with start(*RUN, path, path, cwd=tmp_path, env={"TMPDIR": str(temporary)}) as process:
        read_until(process, "Method: evict_pods")
        process.kill()
        process.communicate()

    eventually(lambda: list(temporary.glob("chaoskube-sandbox-*")), [])


def test_ctrl_c_ends_all_runs_and_then_their_sandboxes(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    path = eviction(tmp_path, 300)

    with start(*RUN, path, path, cwd=tmp_path, env={"TMPDIR": str(temporary)}) as process:
        read_until(process, "Method: evict_pods")
        process.send_signal(signal.SIGINT)
        process.communicate()

    assert process.returncode == 3
    assert [found["interrupted"] for found in results_in(tmp_path / "out")] == [True, True]
    assert list(temporary.iterdir()) == []
