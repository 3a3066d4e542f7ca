"""Users' text stays text in every report, and SARIF meets the rules of GitHub's code scanning."""

import json
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from support.audits import audit, command, contents, stored
from support.commands import BIN, saved
from support.fleets import saved_fleet, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
OUT = ("--report-dir", "out")
ODD = "a\n::error::b\r\u2028 ::warning::c ##[error]d \x1b[2J\x07\x9b\udc80 <i>e</i> | [f](1) {0}"


def locations():
    results = stored("out/audit.sarif")["runs"][0]["results"]
    places = [result["locations"][0]["physicalLocation"] for result in results]
    return [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places]


def has_a_ci_command(output):
    return bool(re.search(r"^\s*::|##\[", output, re.MULTILINE))


def test_odd_text_in_any_field_stays_text_everywhere():
    audit([workload(replicas=2)], "--report-dir", "first")
    content = stored("first/audit.json")
    for finding in content["findings"]:
        finding |= {"namespace": "::error::", "workload": ODD, "reason": ODD, "file": ODD}
    content["not_judged"] = [
        dict.fromkeys(["name", "namespace", "file", "reason"], ODD) | {"line": 1, "accepted": None}
    ]
    content["notes"] = [ODD]

    output = command("report", saved(Path(), content), *OUT, expect=1)

    texts = {name: text.decode() for name, text in contents("out").items()}
    for text in (output, texts["summary.md"]):
        assert "::error::b" in text
        assert not has_a_ci_command(text)
    assert all(text.replace("\n", "").replace("\u2060", "").isprintable() for text in (output, *texts.values()))
    assert "<i>" not in texts["report.html"] + texts["summary.md"]
    assert all(case.get("classname").isprintable() for case in ET.parse("out/junit.xml").iter("testcase"))
    for result in stored("out/audit.sarif")["runs"][0]["results"]:
        assert result["message"]["text"].isprintable()
        assert r"\[f\](1) {{0}}" in result["message"]["text"]


@pytest.mark.parametrize(
    ("changes", "level", "result", "words"),
    [
        ({}, "error", "failure", "breaks during a node drain. Why (one-replica)"),
        ({"severity": "low"}, "note", "skipped", "breaks during a node drain."),
        ({"severity": "low", "proved": "inconclusive"}, "warning", "error", "breaks during a node drain."),
        ({"predicted": "holds", "proved": "inconclusive"}, "warning", "error", "could not be shown to hold during"),
        ({"accepted": "It is a demo"}, None, "skipped", "has an accepted finding during a node drain."),
    ],
)
def test_sarif_and_junit_agree_on_what_a_finding_means_for_the_gate(changes, level, result, words):
    content = json.loads(audit([workload()], "--incident", "node-drain", "--json"))
    content["findings"][0] |= changes

    command("report", saved(Path(), content), *OUT, expect={"failure": 1, "error": 3, "skipped": 0}[result])

    alerts = stored("out/audit.sarif")["runs"][0]["results"]
    assert [alert["level"] for alert in alerts] == ([level] if level else [])
    (told,) = next(ET.parse("out/junit.xml").iter("testcase"))
    assert told.tag == result
    for message in (told.get("message"), *(alert["message"]["text"] for alert in alerts)):
        assert message.startswith(f"shop/deployment/web {words}")


def test_neither_an_error_nor_json_holds_a_ci_command():
    assert not has_a_ci_command(command("audit", "a\n::error::b ##[error]c", expect=2))
    item = workload()
    item["metadata"]["annotations"] = {"accept.chaoskube-faults/node-drain": "###[error]a"}
    assert not has_a_ci_command(output := audit([item], "--json", expect=0))
    assert "###[error]a" in [finding["accepted"] for finding in json.loads(output)["findings"]]


def test_an_alerts_path_starts_at_the_repository_wherever_the_audit_runs(monkeypatch, tmp_path):
    for folder in (".git", "my app", "ci"):
        Path(folder).mkdir()
    path = saved_fleet(tmp_path / "my app", [*sound("a"), workload("b")])
    Path("my app/kustomization.yaml").write_text("resources: [fleet.yaml]")
    monkeypatch.chdir("ci")
    for given in (path, "../my app/fleet.yaml", "../my app"):
        command("audit", given, *OUT, expect=1)
        assert locations() == [("my%20app/fleet.yaml", 7)]


def test_a_charts_alerts_point_at_its_template_or_archive_and_stay_apart():
    Path("chart/templates").mkdir(parents=True)
    Path("chart/Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    saved_fleet(Path("chart/templates"), [workload("a"), workload("b")])
    shutil.make_archive("shop", "gztar", base_dir="chart")
    for given, file in [("chart", "chart/templates/fleet.yaml"), ("shop.tar.gz", "shop.tar.gz")]:
        command("audit", given, *OUT, expect=1)
        assert [uri for uri, _ in locations()] == [file] * 2
        results = stored("out/audit.sarif")["runs"][0]["results"]
        assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == 2


@pytest.mark.parametrize(
    ("script", "place"),
    [
        ('"$0" audit - --report-dir out < fleet.yaml', ("fleet.yaml", 7)),
        ('cat fleet.yaml | "$0" audit - --report-dir out', ("README.md", 1)),
        ('"$0" audit <(cat fleet.yaml) --report-dir out', ("README.md", 1)),
    ],
)
def test_a_streams_alerts_point_at_a_file_of_the_repository(script, place, monkeypatch):
    monkeypatch.delenv("GITHUB_WORKFLOW_REF", raising=False)
    saved_fleet(Path(), [*sound("a"), workload("b")])
    Path("README.md").touch()
    assert subprocess.run(["bash", "-c", script, BIN / "chaoskube-faults"], check=False).returncode == 1
    assert locations() == [place]


def test_a_clusters_alerts_point_at_the_workflow(monkeypatch):
    audit([workload()], "--report-dir", "first")
    content = stored("first/audit.json")
    for finding in content["findings"]:
        finding |= {"file": None, "line": None}
    Path(".github/workflows").mkdir(parents=True)
    Path(".github/workflows/chaos.yml").touch()
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", "team/shop/.github/workflows/chaos.yml@refs/heads/main")
    command("report", saved(Path(), content), *OUT, expect=1)
    assert locations() == [(".github/workflows/chaos.yml", 1)]
