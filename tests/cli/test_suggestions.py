"""A command that is suggested goes to the cluster that the user was working on."""

from pathlib import Path

import click
import pytest

from chaoskube_faults._cli.arguments.options import INSIDE_SANDBOX_EXEC
from chaoskube_faults._cli.arguments.suggesting import on_the_same_cluster


@pytest.mark.parametrize(
    ("given", "is_in_exec", "ending"),
    [
        ({}, False, "run: chaoskube-faults plan 'a b.json'"),
        ({"context": "staging"}, False, "run: chaoskube-faults plan --context staging 'a b.json'"),
        ({}, True, ": chaoskube-faults sandbox exec OPTIONS -- chaoskube-faults plan 'a b.json'"),
        ({"kubeconfig": Path("other")}, True, "run: chaoskube-faults plan --kubeconfig other 'a b.json'"),
    ],
)
def test_the_next_command_keeps_the_choice_of_cluster(given, is_in_exec, ending, monkeypatch, tmp_path):
    monkeypatch.setenv("CHAOSKUBE_SANDBOX", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.delenv(INSIDE_SANDBOX_EXEC, raising=False)
    if is_in_exec:
        monkeypatch.setenv(INSIDE_SANDBOX_EXEC, "1")
    with click.Context(click.Command("init")) as ctx:
        ctx.params = given
        assert on_the_same_cluster("plan", Path("a b.json")).endswith(ending)
