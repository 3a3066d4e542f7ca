"""action.yml. Its scripts really run, with the variables that GitHub gives them. The steps that `use` others do not."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import yaml

from support.cluster import VERSIONS
from support.commands import BIN, ROOT, activity, experiment, read_until, results_in, saved, shell
from support.docs import code_blocks
from support.fleets import saved_fleet, service, sound, workload
from support.repositories import committed, git
from support.tools import run_actionlint

pytestmark = pytest.mark.tools

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.values = {f"inputs.{name}": found.get("default") for name, found in ACTION["inputs"].items()}
        self.values["steps.python.outputs.python-path"] = sys.executable
        self.values |= {"steps.install.outputs.venv": str(BIN.parent), "steps.install.outputs.libraries": ""}

    def start(self, step, **inputs):
        self.values |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        given = {key: self.values[text.strip("${} ")] for key, text in STEPS[step]["env"].items()}
        given |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(self.folder)}
        given |= {name: str(self.folder / f"{step}.{name}") for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        (script := self.folder / f"{step}.sh").write_text(STEPS[step]["run"])
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=os.environ | given, cwd=self.folder, text=True, **pipes)

    def finish(self, step, process, expect):
        log = process.communicate()[0]
        assert process.returncode == expect, log
        for line in (self.folder / f"{step}.GITHUB_OUTPUT").read_text().splitlines():
            name, _, value = line.partition("=")
            self.values[f"steps.{step}.outputs.{name}"] = value
        return log

    def run(self, step, expect=0, **inputs):
        return self.finish(step, self.start(step, **inputs), expect)

    @property
    def outcome(self):
        return self.values["steps.gate.outputs.exit-code"], self.values["steps.gate.outputs.has-reports"]

    @property
    def summary(self):
        return (self.folder / "gate.GITHUB_STEP_SUMMARY").read_text()


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def lint(folder, workflow):
    """In a repository that has the action where the manual puts it."""
    for name in (".git", ".github/workflows", "tools/chaoskube-faults"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "action.yml", folder / "tools/chaoskube-faults")
    (folder / ".github/workflows/chaos.yml").write_text(workflow)
    checked = run_actionlint(cwd=folder)
    return checked.stdout + checked.stderr


def test_the_documented_workflows_pass_actionlint_and_fit_the_action(tmp_path):
    workflows = [text for _, text in code_blocks("yaml") if "runs-on:" in text]
    assert [lint(tmp_path, workflow) for workflow in workflows] == [""] * len(workflows)
    using = next(text for text in workflows if "uses: ./tools/chaoskube-faults" in text)
    assert '"argument" is not defined' in lint(tmp_path, using.replace("arguments:", "argument:"))


def test_its_steps_pass_actionlint_and_shellcheck(tmp_path):
    """actionlint reads no step of an action, so it gets them as a workflow with the same inputs."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: found["value"] for name, found in ACTION["outputs"].items()}
    gate = {"runs-on": "ubuntu-24.04", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    workflow = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": gate}}, width=1000)
    assert lint(tmp_path, workflow) == ""
    assert "SC2086" in lint(tmp_path, workflow.replace('"$VENV/bin/python"', "$VENV/bin/python"))
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_a_finding_fails_the_step_and_arguments_stay_text(job):
    name = "my $HOME; `app`.yaml"
    saved_fleet(job.folder, [workload()], name)
    job.run("gate", arguments=f"'{name}' \\\r\n--incident node-drain\n", report_dir="the reports", expect=1)
    assert job.outcome == ("1", "true")
    assert job.summary == (job.folder / "the reports/summary.md").read_text()
    assert "node-drain" in job.summary


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"command": "cleanup"}, "give audit or run"),
        ({"arguments": "'chart"}, "no closing quotation"),
        ({"arguments": "chart --report-dir=out"}, "the `report-dir` input"),
        ({"report_dir": " "}, "`report-dir` is empty"),
        pytest.param({}, "is not a report of chaoskube-faults", marks=pytest.mark.thorough),
    ],
)
def test_bad_input_is_refused_and_an_older_summary_is_not_shown(job, inputs, message):
    (job.folder / "chaos-reports").mkdir()
    (job.folder / "chaos-reports/summary.md").write_text("All held.")
    assert message in job.run("gate", **{"arguments": "chart"} | inputs, expect=2)
    assert job.outcome == ("2", "false")
    assert job.summary.startswith("chaoskube-faults exited with 2")
    assert (job.folder / "chaos-reports/summary.md").read_text() == "All held."


def pull_request(folder, monkeypatch, files, checkout="merge"):
    """Return a job in a shallow checkout. The base has a weak workload, and has moved on since the event."""
    origin = folder / "origin"
    base = committed(origin, {"k8s/old.yaml": [workload("old"), service("old")]})
    git("checkout", "--quiet", "-b", "feature", folder=origin)
    head = committed(origin, files)
    git("checkout", "--quiet", "-b", "merge", base, folder=origin)
    committed(origin, {"k8s/later.yaml": [workload("later"), service("later")]})
    git("merge", "--quiet", "--no-edit", "feature", folder=origin)
    git("clone", "--quiet", "--depth=1", "--branch", checkout, origin.as_uri(), folder / "checkout")
    (folder / "event.json").write_text(json.dumps({"pull_request": {"base": {"sha": base}, "head": {"sha": head}}}))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(folder / "event.json"))
    return Job(folder / "checkout")


@pytest.mark.parametrize("checkout", ["merge", pytest.param("feature", marks=pytest.mark.thorough)])
def test_a_pull_request_fails_only_for_what_it_brings(tmp_path, monkeypatch, checkout):
    job = pull_request(tmp_path, monkeypatch, {"k8s/new.yaml": [workload("new"), service("new")]}, checkout)
    job.run("gate", arguments="k8s", expect=1)
    assert [name for name in ("old", "later", "new") if f"deployment/{name}" in job.summary] == ["new"]


@pytest.mark.thorough
def test_everything_counts_where_no_base_is_wanted_or_at_hand(tmp_path, monkeypatch):
    job = pull_request(tmp_path, monkeypatch, {"README.md": "More."})
    job.run("gate", arguments="k8s", base="none", expect=1)
    job.run("gate", arguments=str(saved_fleet(tmp_path, [workload(), service()])), base="auto", expect=1)
    (tmp_path / "origin").rename(tmp_path / "away")
    assert "fetch-depth: 0" in job.run("gate", arguments="k8s", expect=1)
    (tmp_path / "away").rename(tmp_path / "origin")
    job.run("gate", arguments="k8s", expect=0)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "push")
    job.run("gate", arguments="k8s", expect=1)


def test_the_pre_commit_hook_s_command_stops_a_commit_that_breaks_a_workload(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    committed(tmp_path, {"k8s/web.yaml": sound(), "k8s/old.yaml": [workload("old"), service("old")]})
    (script := tmp_path / ".git/hooks/pre-commit").write_text(f"#!/bin/sh\nexec {BIN}/{hook['entry']} k8s\n")
    script.chmod(0o755)
    committed(tmp_path, {"README.md": "More."})
    with pytest.raises(subprocess.CalledProcessError):
        committed(tmp_path, {"k8s/web.yaml": sound(replicas=1)})


@pytest.mark.thorough
def test_a_cancelled_job_interrupts_the_run_and_keeps_its_report(job):
    content = experiment(shell("true", pauses={"after": 300}), hypothesis=[])
    process = job.start("gate", command="run", arguments=saved(job.folder, content).name)
    read_until(process, "Method: true")
    process.send_signal(signal.SIGINT)
    job.finish("gate", process, expect=3)
    assert job.outcome == ("3", "true")
    assert results_in(job.folder / "chaos-reports")[0]["interrupted"]


@pytest.mark.thorough
def test_it_installs_itself_and_passes_a_sound_workload_under_both_commands(job):
    job.run("install")
    assert job.values["steps.install.outputs.venv"].startswith(str(job.folder))
    assert job.values["steps.install.outputs.pins"].isdecimal()
    saved_fleet(job.folder, sound(ns="default"))
    job.run("gate", arguments="fleet.yaml")
    assert job.outcome == ("0", "true")

    evict = activity("workload.actions.evict_pods", ns="default", workload="web")
    stays = activity("workload.probes.stays_available", tolerance=True, ns="default", workload="web")
    saved(job.folder, experiment(evict, hypothesis=[stays]))
    sandbox = f"--sandbox {' '.join(VERSIONS)} --apply fleet.yaml --images stand-in"
    job.run("gate", command="run", arguments=f"{sandbox} experiment.json")
    assert results_in(job.folder / "chaos-reports")[0]["verdict"] == "held"
