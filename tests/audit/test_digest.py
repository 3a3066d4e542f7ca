"""The terminal and the summary stay short, and hide no cause."""

import re
from pathlib import Path

import pytest

from support.audits import audit, command, stored
from support.fleets import budget, made, pausing, random_fleet, saved_fleet, sound, workload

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


def test_a_hundred_workloads_fit_on_two_screens_with_each_cause_once_and_the_worst_first():
    said = audit(random_fleet(100), "--report-dir", "out")
    failing = [found for found in stored("out/audit.json")["findings"] if found["severity"] in ("high", "medium")]
    for text in (said, Path("out/summary.md").read_text()):
        assert sum(1 + len(line) // 120 for line in text.splitlines()) <= 120
        told = text.partition("To read more about a cause")[0]
        assert {told.count(cause) for finding in failing for cause in finding["causes"]} == {1}
        severities = re.findall(r" during .*\((\w+) severity\)$", text, re.MULTILINE)
        assert severities == sorted(severities)
        assert set(severities) == {"high", "medium"}
        assert text.index("Why (") < text.index("Workload")


def test_one_cause_is_told_with_all_its_workloads_and_incidents_and_each_remedy():
    recreated = {"strategy": {"type": "Recreate"}}
    store = sound("db", container={"image": "example.test/postgres:17", **pausing(5)}, **recreated)
    said = audit([*sound("a", **recreated), *sound("b", **recreated), *store])
    names = "shop/deployment/a, shop/deployment/b, shop/deployment/db"
    assert said.startswith(f"{names} break during a rollout, a registry outage or slow image pulls (high severity)\n")
    assert "  Fix: Give deployment/a a rolling update" in said
    assert "Fix for" not in said  # that of deployment/b differs only in the name
    assert "  What would help for shop/deployment/db: deployment/db keeps data" in said


@pytest.mark.parametrize(
    ("replicas", "label"),
    [(1, "for shop/deployment/db, which also breaks for another reason"), (2, "(it also breaks for another reason)")],
)
def test_a_remedy_that_is_about_another_cause_says_so(replicas, label):
    latest = {"image": "example.test/postgres:latest", **pausing(5)}
    store = sound("db", container=latest, strategy={"type": "Recreate"})
    said = audit([*sound("a", container=latest, replicas=replicas), *store], "--incident", "registry-outage")
    assert f"What would help {label}: deployment/db keeps data" in said


def test_low_findings_take_one_line_unless_they_fail_the_gate():
    workers = [workload(f"worker-{number}", container={"ports": []}) for number in range(30)]
    said = audit([*workers, *sound()], "--report-dir", "out", expect=0)
    for text in (said, Path("out/summary.md").read_text()):
        (line,) = (line for line in text.splitlines() if "worker-" in line)
        assert "30 findings" in line
    assert Path("out/report.html").read_text().count('<small class="faint">low</small>') == 30
    assert "Why (one-replica)" in audit(workers, "--fail-on", "low")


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


def test_a_few_notes_are_not_hidden():
    Path("k8s").mkdir()
    saved_fleet(Path("k8s"), sound())
    for number in range(6):
        Path(f"k8s/notes-{number}.yaml").write_text("a: b")
    assert command("audit", "k8s", expect=0).count("Skipped") == 6


def test_a_severity_under_several_workloads_says_whose_it_is():
    assert "Why the severity is high for shop/deployment/a:" in audit(
        [*sound("a", replicas=1), *sound("b", replicas=1)]
    )
    assert "Why the severity is high:" in audit(sound(replicas=1))


def test_fixes_for_plain_manifests_come_with_a_way_to_apply_them():
    assert "fixes under `components`" in audit(sound(replicas=1), "--fix-dir", "fixes")
    assert "`components`" not in audit(sound(), "--fix-dir", "none", expect=0)
