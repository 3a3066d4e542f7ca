"""The terminal and the summary stay short, and hide no cause."""

import re
from pathlib import Path

import pytest

from support.audits import audit, command, stored
from support.fleets import budget, made, random_fleet, saved_fleet, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_findings_with_one_remedy_show_each_cause_in_every_report():
    claims = [{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}]
    store = workload(kind="StatefulSet", replicas=1, volumeClaimTemplates=claims)
    said = audit([store, budget(minAvailable=1)], "--report-dir", "out")
    findings = stored("out/audit.json")["findings"]
    causes = {pair for found in findings for pair in zip(found["causes"], found["reasons"], strict=True)}
    assert {"budget-allows-no-eviction", "rollout-below-floor"} <= {cause for cause, _ in causes}
    for cause, reason in causes:
        assert re.search(rf"Why \({cause}\b.*\): {re.escape(reason)}", said)
        for name in ("report.html", "summary.md", "junit.xml", "audit.sarif"):
            assert f"Why ({cause}" in Path("out", name).read_text()


def test_every_cause_of_a_large_fleet_is_explained_and_its_workloads_are_named():
    said = audit(random_fleet(45), "--report-dir", "out").partition("\nWorkload ")[0]
    assert "More workloads with these causes" in said
    blocks, _, rest = said.partition("More workloads")
    for finding in stored("out/audit.json")["findings"]:
        name = re.compile(rf"{finding['namespace']}/{finding['workload']}\b|and \d+ more")
        for cause in finding["causes"]:
            explained = [block for block in blocks.split("\n\n") if f"Why ({cause}" in block]
            assert explained
            assert any(map(name.search, [*explained, *re.findall(rf"  {cause}: .*", rest)])), (name, cause)


def test_hundreds_of_omissions_and_notes_take_a_screen():
    Path("k8s").mkdir()
    watchers = [made("monitoring.coreos.com/v1", "Prometheus", f"watch-{number}", "shop") for number in range(200)]
    saved_fleet(Path("k8s"), [*sound(), *watchers])
    for number in range(200):
        Path(f"k8s/notes-{number}.yaml").write_text("a: b")
        Path(f"k8s/broken-{number}.yaml").write_text("kind: [")
    said = command("audit", "k8s", "--report-dir", "out", expect=3)
    assert len(said.splitlines()) < 35
    assert max(map(len, said.splitlines())) < 600
    assert "400 items could not be judged" in said
    assert "197 more notes" in said
    assert (len(stored("out/audit.json")["not_judged"]), len(stored("out/audit.json")["notes"])) == (400, 200)
