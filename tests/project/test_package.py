"""The wheel, installed outside the checkout."""

import subprocess
import sys
import zipfile

import pytest

from support.cluster import VERSIONS
from support.commands import BIN, ROOT, cli
from support.discovery import assert_discovered

pytestmark = pytest.mark.own_sandbox


def test_the_wheel_is_discovered_and_runs_a_shipped_experiment_by_name(tmp_path):
    def uv(*arguments):
        subprocess.run([BIN / "uv", "--quiet", *arguments], check=True, cwd=tmp_path)

    uv("build", "--python", sys.executable, "--out-dir", tmp_path, ROOT)  # the wheel is built from the sdist
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"chaoskube_faults"}
    addon = {"chaoskube_faults/_proxies/registry_addon.py", "chaoskube_faults/_proxies/chaoskube_shared/kube.py"}
    assert {"chaoskube_faults/py.typed", "chaoskube_faults/experiment.schema.json", *addon} <= set(names)
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", "--constraint", ROOT / "constraints.txt", wheel)
    assert_discovered(tmp_path / "venv/bin/chaos", tmp_path)

    installed = {"program": tmp_path / "venv/bin/chaoskube-faults", "cwd": tmp_path}
    assert "Accept the finding when" in cli("explain", "one-replica", **installed)
    sandbox = ["--sandbox", *VERSIONS, "--nodes", 1]
    output = cli("run", "slow-volume", "--var", "delay=2s", *sandbox, "--report-dir", "out", **installed, expect=1)

    assert "DEVIATED" in output
    assert "Timeline" in (tmp_path / "out/report.html").read_text()
