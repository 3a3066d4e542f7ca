"""The README's commands for a reader's own manifests in `k8s/`, typed as the page shows them."""

import os
import shlex
import signal
import subprocess

import pytest

from support.commands import BIN, ROOT, read_until, results_in
from support.docs import blocks_in
from support.fleets import saved_fleet, service, workload

pytestmark = [pytest.mark.own_sandbox, pytest.mark.thorough, pytest.mark.timeout(600)]


def commands_under(heading):
    section = (ROOT / "README.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    lines = "".join(blocks_in(section, "sh")).splitlines()
    return [line for line in lines if shlex.split(line, comments=True)]


@pytest.fixture
def terminal(tmp_path):
    """Starts a command in a folder whose `k8s/` has a Deployment with no preStop pause."""
    (tmp_path / "k8s").mkdir()
    probed = {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}}
    saved_fleet(tmp_path / "k8s", [workload(replicas=2, container=probed), service()])
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "XDG_STATE_HOME": str(tmp_path)}

    started = []

    def start(command, first=":"):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        script = f"{first} && exec {command}"
        started.append(subprocess.Popen(["sh", "-c", script], cwd=tmp_path, env=env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process, expect=0):
    output = process.communicate()[0]
    assert process.returncode == expect, output


def test_an_experiment_is_written_and_run(terminal, tmp_path):
    init, run = commands_under("An experiment")
    finish(terminal(init))
    finish(terminal(run), expect=1)
    (result,) = results_in(tmp_path / "reports")
    assert "preStop" in result["advice"][0]


def test_a_game_day_ends_with_a_debrief(terminal, tmp_path):
    up, inject, watch, note, down = commands_under("Game days")
    joined = ". ./sandbox.env"
    finish(terminal(up))
    try:
        facilitator = terminal(inject, joined)
        read_until(facilitator, "Ctrl-C")
        screen = terminal(watch, joined)
        read_until(screen, " failed")
        finish(terminal(note, joined))
        facilitator.send_signal(signal.SIGINT)
        finish(facilitator)
    finally:
        finish(terminal(down, joined))
    (result,) = results_in(tmp_path / "reports")
    (act,) = result["debrief"]["acts"]
    assert act["had_outage"]
    assert act["noticed"] > 0
