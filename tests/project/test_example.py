"""The example: real nginx, Webdis and Redis, from a chart."""

import subprocess
import sys

import pytest

from support.cluster import VERSIONS
from support.commands import ROOT, cli, experiment, results_in, saved, shell

pytestmark = pytest.mark.own_sandbox

SHOP = ROOT / "examples/shop"


@pytest.mark.thorough
def test_the_shop_serves_visits_withstands_its_experiments_and_is_mended_by_the_advice(tmp_path):
    subprocess.run([sys.executable, SHOP / "build_images.py", tmp_path / "shop.tar"], check=True)
    # Through nginx and Webdis to Redis, each found by its name. A Service's rules follow its pods by a moment.
    visit = (
        "kubectl exec redis-0 -- sh -c 'for try in 1 2 3 4 5; do wget -qO- web/visit && break; sleep 1; done' > visit"
    )
    first = saved(tmp_path, experiment(shell(f"timeout 60 {visit}")))
    files = [first, SHOP / "experiments", SHOP / "rollout.yaml"]
    sandbox = ["--sandbox", *VERSIONS, "--load", "shop.tar", "--apply", SHOP / "chart"]

    output = cli("run", *sandbox, *files, "--report-dir", "out", cwd=tmp_path, expect=3)

    assert "All workloads are Ready (3)" in output
    assert (tmp_path / "visit").read_text() == '{"INCR":1}'
    results = results_in(tmp_path / "out")
    assert [result["verdict"] for result in results] == ["inconclusive", *["held"] * 4, "deviated"]
    assert all(fault["hits"] for result in results for fault in result["faults"])
    assert "preStop" in results[-1]["advice"][0]
    cli("run", *sandbox, "--values", SHOP / "pre-stop.yaml", SHOP / "rollout.yaml", cwd=tmp_path)
