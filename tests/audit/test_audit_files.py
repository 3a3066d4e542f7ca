"""What an audit writes, in the real kustomize."""

import json

import pytest

from support.commands import cli
from support.fleets import budget, random_fleet, saved_fleet, workload

pytestmark = pytest.mark.tools


def test_kustomize_applies_the_fixes_and_then_only_findings_without_one_remain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def broken(path, *arguments):
        cli("audit", path, "--report-dir", tmp_path / "out", *arguments, expect=1)
        findings = json.loads((tmp_path / "out/audit.json").read_text())["findings"]
        return {(found["workload"], found["incident"]): found for found in findings if found["predicted"] == "breaks"}

    (overlay := tmp_path / "overlay").mkdir()
    quoted = [workload(replicas=2), budget(maxUnavailable="0%")]
    before = broken(saved_fleet(overlay, [*random_fleet(20), *quoted]), "--fix-dir", tmp_path / "fixes")
    (overlay / "kustomization.yaml").write_text("resources: [fleet.yaml]\ncomponents: [../fixes]")

    unmended = {key for key, found in before.items() if not found["fix"]}
    assert broken(overlay).keys() <= unmended
    assert len(before) - len(unmended) > 15
