"""The shipped scenario, played on the example as docs/game-days.md tells."""

import subprocess
import sys

import pytest

from support.cluster import VERSIONS
from support.commands import ROOT, results_in, start

pytestmark = pytest.mark.own_sandbox

SHOP = ROOT / "examples/shop"


@pytest.mark.thorough
def test_visitors_notice_the_second_and_third_act_but_not_the_first(tmp_path):
    subprocess.run([sys.executable, SHOP / "build_images.py", tmp_path / "shop.tar"], check=True)
    sandbox = ["--sandbox", *VERSIONS, "--load", "shop.tar", "--apply", SHOP / "chart"]
    runner = start(
        "run", *sandbox, SHOP / "game-day.yaml", "--step", "--report-dir", ".", cwd=tmp_path, stdin=subprocess.PIPE
    )

    output = runner.communicate("c")[0]

    assert runner.returncode == 1, output
    (result,) = results_in(tmp_path)
    assert [act["had_outage"] for act in result["debrief"]["acts"]] == [False, True, True]
    assert [entry for entry in result["debrief"]["logbook"] if entry["kind"] == "change"] == []
    assert "preStop" in result["advice"][0]
