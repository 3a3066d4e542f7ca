"""The README, the tutorial and the Helm how-to, typed as their pages show them."""

import os
import re
import shutil
import subprocess

import pytest

from support.commands import BIN, ROOT
from support.docs import blocks_in, shown_commands

pytestmark = pytest.mark.tools

README = (ROOT / "README.md").read_text()
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
BOOTS_A_SANDBOX = re.compile("--prove|--sandbox")


def follow(steps, tmp_path, files=()):
    assert steps
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, text in files:
        (folder / name).write_text(text)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for step in steps:
        if step.command.startswith("cd "):
            folder /= step.command.removeprefix("cd ")
            continue
        done = subprocess.run(
            ["sh", "-c", step.command], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        transcript = f"$ {step.command}\n{done.stdout}{done.stderr}"
        assert done.returncode == step.exit_code, transcript
        assert step.matches(done.stdout), f"{transcript}\nThe page shows:\n{step.output}"


def test_the_sections_that_boot_no_sandbox_lead_to_the_gate_by_themselves(tmp_path):
    sections = map(shown_commands, TUTORIAL.split("\n## "))
    plain = [steps for steps in sections if not any(BOOTS_A_SANDBOX.search(step.command) for step in steps)]
    steps = [step for section in plain for step in section]
    assert [step.exit_code for step in steps if "--baseline" in step.command] == [0, 1]
    follow(steps, tmp_path)


@pytest.mark.thorough
@pytest.mark.own_sandbox
@pytest.mark.timeout(900)
def test_the_whole_tutorial(tmp_path):
    steps = shown_commands(TUTORIAL)
    assert any(BOOTS_A_SANDBOX.search(step.command) for step in steps)
    follow(steps, tmp_path)


def test_the_readme_shows_what_the_audit_and_the_gate_print(tmp_path):
    follow([step for step in shown_commands(README) if not BOOTS_A_SANDBOX.search(step.command)], tmp_path)


@pytest.mark.thorough
@pytest.mark.own_sandbox
def test_the_readme_shows_what_its_experiment_prints(tmp_path):
    (name,) = re.findall(r"Save it as `(.+?)`", README)
    (experiment,) = blocks_in(README, "yaml")
    follow([step for step in shown_commands(README) if name in step.command], tmp_path, [(name, experiment)])


def test_the_helm_how_to(tmp_path):
    follow(shown_commands((ROOT / "docs/helm.md").read_text()), tmp_path)
