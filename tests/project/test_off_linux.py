"""A runner with only a kubeconfig: no Unix module, no program on PATH, no cache, and no UTF-8 by default."""

import json
import subprocess
import sys
from functools import partial

import pytest

from support.commands import ROOT, cli, results_in

_IMPORT_ALL = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
"""


@pytest.fixture
def elsewhere(tmp_path):
    return {
        "PYTHONPATH": str(ROOT / "tests/support/off_linux"),
        "PATH": str(tmp_path / "no-programs"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PYTHONWARNINGS": "ignore:only soft file lock",  # Windows has a lock of its own
        "USERNAME": "someone",  # as Windows sets it
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONIOENCODING": "cp1252",
    }


def modules_in(folder, package):
    paths = (path.relative_to(folder).with_suffix("") for path in (folder / package).rglob("*.py"))
    return [".".join(path.parts).removesuffix(".__init__") for path in paths if path.name != "__main__"]


@pytest.mark.tools
def test_all_but_the_sandbox_imports(elsewhere):
    def errors_of(*names):
        command = [sys.executable, "-c", _IMPORT_ALL, *names]
        return subprocess.run(command, env=elsewhere, capture_output=True, text=True, check=False).stderr

    modules = modules_in(ROOT, "chaoskube_faults") + modules_in(ROOT / "proxies", "chaoskube_shared")
    assert errors_of(*(name for name in modules if not {"_sandbox", "proofs"} & set(name.split(".")))) == ""
    assert "import of pwd halted" in errors_of("chaoskube_faults._sandbox.isolation.machine")


@pytest.mark.thorough
def test_the_commands_run(cluster, ns, elsewhere, tmp_path):
    command = partial(cli, env=elsewhere, cwd=tmp_path, errors="replace")
    cluster.workload(replicas=2)
    cluster.ready(count=2)

    assert "registry" in command("doctor")
    assert "ClusterRole" in command("rbac", "registry", "-n", ns)
    command("audit", "-n", ns, "--report-dir", "audit", "--fail-on", "low", expect=1)
    assert "web" in (tmp_path / "audit/report.html").read_text()
    command("init", "rate-limit", "deployment/web", "-n", ns, "-o", "chaos.json")
    written = json.loads((tmp_path / "chaos.json").read_text())
    (tmp_path / "chaos.json").write_text(json.dumps(written | {"title": "Grün → 限"}, ensure_ascii=False))
    assert "rate-limited" in command("plan", "chaos.json")

    command("run", "chaos.json", "--report-dir", "out")
    assert results_in(tmp_path / "out")[0]["faults"][0]["hits"]
    assert "Grün → 限" in (tmp_path / "out/report.html").read_text()
    assert "No fault" in command("status")
    command("cleanup")
    assert not (tmp_path / "cache").exists()
