"""Imports are most of a small audit's time, so a prediction must not load what only other work needs."""

import json
import subprocess
import sys

import pytest

from chaoskube_faults._incidents.audited import AUDITED_NAMES
from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.scenarios import AUDITED
from support.fleets import random_fleet, saved_fleet

HEAVY = {"pydantic", "chaoslib", "kubernetes", "urllib3", "jinja2", "ruamel", "asyncio", "ssl", "tarfile"}
HEAVY |= {f"chaoskube_faults.{name}" for name in ("_incidents.scenarios", "_faults.activities", "_runs")}
_PROGRAM = """
import sys
from chaoskube_faults._cli import main
print(main(sys.argv[1:], standalone_mode=False), *sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize("arguments", [["fleet.yaml"], ["--json", "--config", "options.yaml"]])
def test_a_prediction_loads_no_heavy_library(tmp_path, arguments):
    saved_fleet(tmp_path, random_fleet(20))
    entry = {"workload": "deployment/web", "incident": "rollout", "reason": "Known."}
    (tmp_path / "known.json").write_text(json.dumps({"accepted": [entry]}))
    (tmp_path / "options.yaml").write_text("{paths: fleet.yaml, baseline: known.json, incidents: [node-drain]}")

    command = [sys.executable, "-c", _PROGRAM, "audit", *arguments]
    code, *loaded = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.split()

    assert code == "1"
    assert HEAVY.intersection(loaded) == set()


def test_rules_and_scenarios_cover_the_same_incidents_in_the_same_order():
    assert list(PREDICTIONS) == list(AUDITED) == list(AUDITED_NAMES)
