"""This release beside the first one, whose code comes from git history. `make compatibility` runs it."""

import json
import subprocess
import sys

import pytest

from chaoskube_faults._kube import kube
from support.cluster import PROXIES, Cluster, eventually
from support.commands import ROOT, activity, cli, experiment, kill_machine, read_until, saved, start
from support.stage import stage_in

pytestmark = pytest.mark.compatibility

FIRST_RELEASE = "6032ccc"
OLD_FAULTS = ["throttle_registry", "delay_existing_webhook", "inject_grace_period"]


@pytest.fixture
def old(tmp_path):
    """What makes `start` and `cli` run the first release."""
    (tree := tmp_path / "first").mkdir()
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    (program := tmp_path / "chaoskube-faults").write_text(f'#!/bin/sh\nexec {sys.executable} -m chaoskube_faults "$@"')
    program.chmod(0o755)
    return {"program": program, "cwd": tree}


@pytest.mark.parametrize("starter", ["old", "new"])
def test_faults_that_one_release_left_in_force_are_ended_by_the_other(cluster, old, starter, tmp_path):
    starting, ending = (old, {}) if starter == "old" else ({}, old)
    waiting = activity("node.probes.nodes_healthy", "wait") | {"pauses": {"after": 300}}
    with stage_in(cluster, tmp_path) as stage:
        before = stage.effects()
        runner = start("run", saved(tmp_path, experiment(*map(stage.fault, OLD_FAULTS), waiting)), **starting)
        read_until(runner, "Method: wait")
        stage.deploy("during")
        stage.await_ready("during")
        kill_machine(runner)
        runner.communicate()
        if starter == "old":  # with no proxy left, a node's files need a new one
            Cluster(cluster.sandbox, PROXIES).freeze_and_remove_pods()
        assert stage.effects() != before

        cleaned = json.loads(cli("cleanup", "--json", **ending))["faults"]

        assert [(fault["action"], fault["residue"]) for fault in cleaned] == [(name, []) for name in OLD_FAULTS]
        assert stage.effects() == before
        eventually(cluster.ours, [])


def test_a_journal_of_the_first_release_opens(cluster, ns, old, tmp_path):
    cli(
        "run", "slow-volume", "--var", f"namespace={ns}", "--var", "delay=2s", "--report-dir", tmp_path, **old, expect=1
    )
    cli("report", tmp_path / "journal-01-slow-volume.json", "--report-dir", tmp_path / "new", expect=1)
    assert (tmp_path / "new/result.json").read_text() == (tmp_path / "result.json").read_text()
    assert not cluster.list(kube.CLAIMS)
