"""An audit does not pass what it did not judge, alone, in shards or merged."""

import xml.etree.ElementTree as ET
from itertools import permutations
from pathlib import Path

import pytest
import yaml

from support.audits import audit, command, contents, stored
from support.commands import ROOT, saved
from support.fleets import made, service, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
OUT = ("--report-dir", "out")


def prometheus(ns="shop", accepted=None):
    item = made("monitoring.coreos.com/v1", "Prometheus", "watch", ns, spec={"replicas": 2})
    if accepted is not None:
        item["metadata"]["annotations"] = {"accept.chaoskube-faults/not-judged": accepted}
    return item


def errors_in_junit():
    return [case.get("classname") for case in ET.parse("out/junit.xml").iter("testcase") if case.findall("error")]


def test_the_terminal_and_every_report_name_it_and_only_a_break_outranks_it():
    output = audit([*sound(), prometheus()], *OUT, expect=3)
    (entry,) = stored("out/audit.json")["not_judged"]
    assert (entry["name"], entry["namespace"], entry["file"]) == ("prometheus/watch", "shop", "fleet.yaml")
    assert f"shop/prometheus/watch (fleet.yaml:7): {entry['reason']}" in output
    assert [name for name, text in contents("out").items() if b"prometheus/watch" not in text] == []
    assert errors_in_junit() == ["shop/prometheus/watch"]
    assert "prometheus/watch" in audit([workload(), prometheus()], expect=1)


def test_an_annotation_with_a_reason_accepts_it():
    assert "reason: Tested elsewhere." in audit([*sound(), prometheus(accepted="Tested elsewhere.")], *OUT, expect=0)
    assert (errors_in_junit(), stored("out/audit.sarif")["runs"][0]["results"]) == ([], [])
    assert "needs a reason" in audit([*sound(), prometheus(accepted=" ")], expect=2)


def test_a_baseline_accepts_just_what_it_lists():
    audit([*sound(), prometheus()], *OUT, expect=3)
    audit([*sound(), prometheus()], "--baseline", "out/baseline.yaml", expect=0)
    audit([*sound(), prometheus(), prometheus("other")], "--baseline", "out/baseline.yaml", expect=3)
    Path("known.yaml").write_text("not_judged: [{name: Prometheus/watch, reason: Known.}]")
    audit([*sound(), prometheus("default")], "--baseline", "known.yaml", expect=0)
    Path("known.yaml").write_text("not_judged: [{name: shop/prometheus/watch, reason: Known.}]")
    audit([*sound(), prometheus()], "--baseline", "known.yaml", expect=0)
    Path("known.yaml").write_text("not_judged: [{name: prometheus/watch}]")
    assert "not_judged.0.reason" in audit(sound(), "--baseline", "known.yaml", expect=2)


@pytest.mark.parametrize(
    ("items", "arguments"),
    [
        ([service()], []),
        ([workload(replicas=0)], []),
        ([prometheus()], []),
        ([prometheus(accepted="Known.")], []),
        (sound(), ["--incident", "webhook-outage"]),
    ],
)
def test_judging_nothing_does_not_pass(items, arguments):
    assert "No workload was checked." in audit(items, *arguments, *OUT, expect=3)
    assert "chaoskube-faults" in errors_in_junit()
    assert stored("out/audit.sarif")["runs"][0]["invocations"] == [{"executionSuccessful": False}]
    command("report", "out/audit.json", expect=3)


def test_an_empty_shard_does_not_pass_but_the_whole_does():
    assert "use fewer shards" in audit(sound(), "--shard", "1/2", "--report-dir", "1", expect=3)
    audit(sound(), "--shard", "2/2", "--report-dir", "2", expect=0)
    command("report", "1/audit.json", "2/audit.json", expect=0)


def test_shards_share_out_only_workloads_with_a_finding_and_merge_what_was_not_judged():
    items = [workload("a", kind="DaemonSet"), workload("b", kind="DaemonSet"), *sound("c"), *sound("d"), prometheus()]
    for part in (1, 2):
        audit(items, "--incident", "node-drain", "--shard", f"{part}/2", "--report-dir", part, expect=3)
        assert len(stored(f"{part}/audit.json")["findings"]) == 1
    command("report", "1/audit.json", "2/audit.json", *OUT, expect=3)
    assert len(stored("out/audit.json")["not_judged"]) == 1


def test_a_shard_of_other_manifests_does_not_stand_in_for_a_missing_one():
    audit([*sound("a"), workload("b")], "--shard", "1/2", "--report-dir", "1", expect=0)
    audit([*sound("a"), *sound("b")], "--shard", "2/2", "--report-dir", "2", expect=0)
    assert "is missing" in command("report", "1/audit.json", "2/audit.json", expect=2)


def test_the_worst_of_several_audits_counts_in_any_order():
    audit([workload(), prometheus()], "--report-dir", "live")
    audit([*sound(), prometheus(accepted="Known.")], "--report-dir", "staging", expect=0)
    proved = stored("staging/audit.json")
    for finding in proved["findings"]:
        finding["proved"] = "held"
    merged = []
    for order in permutations(["live/audit.json", "staging/audit.json", saved(Path(), proved)]):
        assert "The audits disagree about shop/deployment/web" in command("report", *order, *OUT, expect=1)
        merged.append(contents("out"))
    assert all(reports == merged[0] for reports in merged)
    assert None in [entry["accepted"] for entry in stored("out/audit.json")["not_judged"]]


def test_a_proof_replaces_the_prediction_that_it_tested_in_any_order():
    audit([workload()], *OUT)
    proved = stored("out/audit.json")
    for finding in proved["findings"]:
        finding["proved"] = "held"
    for order in permutations(["out/audit.json", saved(Path(), proved)]):
        command("report", *order, expect=0)


def test_a_version_1_baseline_still_accepts_its_findings():
    baseline = ROOT / "tests/formats/v1/baseline.yaml"
    audit([workload()], "--baseline", baseline, *OUT, expect=0)
    (offered,) = yaml.safe_load(contents("out")["baseline.yaml"])["accepted"]
    assert [offered] == [
        entry | {"causes": ["one-replica"]} for entry in yaml.safe_load(baseline.read_text())["accepted"]
    ]
