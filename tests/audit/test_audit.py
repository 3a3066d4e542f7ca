"""`audit` on files, as a CI gate uses it."""

import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._runs.experiment import Experiment
from support.audits import audit, command, stored
from support.commands import saved
from support.fleets import IMAGE, random_fleet, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ANNOTATION = "accept.chaoskube-faults/"


def annotated(annotations):
    item = workload()
    item["metadata"]["annotations"] = annotations
    return [item]


def test_a_sound_workload_passes_and_the_worst_comes_first():
    assert "Checked 1 workload against 4 incidents. Nothing breaks." in audit(sound(), expect=0)
    output = audit([*sound("a"), workload("b"), workload("c", strategy={"type": "Recreate"})])
    table = output.partition("Workload")[2]
    assert table.index("deployment/c") < table.index("deployment/b") < table.index("deployment/a")
    assert "2 of 3 workloads break in at least one incident, with 5 findings in all.\nThese results are pre" in output


def test_each_report_names_the_finding_and_sarif_its_line():
    audit([*sound("a"), workload("b")], "--report-dir", "out")
    (result,) = stored("out/audit.sarif")["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], place["artifactLocation"], place["region"]) == (
        "node-drain",
        {"uri": "fleet.yaml"},
        {"startLine": 7},
    )
    cases = list(ET.parse("out/junit.xml").iter("testcase"))
    failed = [(case.get("classname"), case.get("name")) for case in cases if case.find("failure") is not None]
    assert (len(cases), failed) == (8, [("shop/deployment/b", "node-drain")])
    assert "replicas: 2" in Path("out/summary.md").read_text()


def test_a_baseline_lets_old_findings_pass_and_not_new_ones():
    audit([workload()], "--report-dir", "out")
    assert "apart from 1 finding that you have accepted" in audit(
        [workload()], "--baseline", "out/baseline.yaml", expect=0
    )
    assert "with 1 finding in all" in audit([workload(container={"image": IMAGE})], "--baseline", "out/baseline.yaml")
    audit([workload(ns="other")], "--baseline", "out/baseline.yaml")


@pytest.mark.parametrize("spelling", ["deployment/web", "deploy/web", "Deployment/web", "web"])
def test_a_baseline_as_people_save_it(spelling):
    entry = {"namespace": "shop", "workload": spelling, "incident": "node-drain", "reason": "Für später"}
    Path("known.yaml").write_text(yaml.dump({"accepted": [entry]}, allow_unicode=True), "utf-8-sig", newline="\r\n")
    audit([workload()], "--baseline", "known.yaml", "--report-dir", "out", expect=0)
    assert [found["accepted"] for found in stored("out/audit.json")["findings"] if found["accepted"]] == ["Für später"]
    assert stored("out/audit.sarif")["runs"][0]["results"] == []


def test_an_annotation_accepts_one_incident_and_needs_a_reason():
    audit(annotated({f"{ANNOTATION}node-drain": "It is a demo."}), expect=0)
    audit(annotated({f"{ANNOTATION}rollout": "It is a demo."}))
    assert "needs a reason" in audit(annotated({f"{ANNOTATION}node-drain": " "}), expect=2)
    assert "did you mean node-drain" in audit(annotated({f"{ANNOTATION}node-drian": "Yes."}), expect=2)


def test_shards_merge_into_the_whole_audit():
    items = random_fleet(20)
    audit(items, "--report-dir", "whole")
    for part in (1, 2, 3):
        audit(items, "--shard", f"{part}/3", "--report-dir", part)
    command("report", "3/audit.json", "1/audit.json", "2/audit.json", "--report-dir", "merged", expect=1)
    assert stored("merged/audit.json") == stored("whole/audit.json")
    assert "2/3" in command("report", "1/audit.json", "3/audit.json", "--report-dir", "merged", expect=2)


@pytest.mark.parametrize(
    ("predicted", "proved", "code", "word"),
    [("breaks", "held", 0, "holds*"), ("holds", "deviated", 1, "breaks*"), ("holds", "inconclusive", 3, "holds?")],
)
def test_proof_wins_over_prediction_and_a_missing_one_is_no_pass(predicted, proved, code, word):
    audit(sound(), "--report-dir", "out", expect=0)
    content = stored("out/audit.json")
    content["findings"][0] |= {"predicted": predicted, "proved": proved}
    assert word in command("report", saved(Path(), content), "--report-dir", "out", expect=code)


def test_each_experiment_that_is_handed_over_is_valid_and_an_edit_stays():
    assert "--var node=NAME" in audit(random_fleet(60), "--experiment-dir", "chaos", "--report-dir", "out")
    files, findings = sorted(Path("chaos").iterdir()), stored("out/audit.json")["findings"]
    assert len(files) == sum(finding["predicted"] == "breaks" for finding in findings)
    examples = {path.suffixes[-2]: path for path in files}
    assert len(examples) == 7
    assert all(Experiment.read(path).with_variables({"node": "node-1"}).check() for path in examples.values())
    files[0].write_text("{}")
    assert "was kept" in audit(random_fleet(60), "--experiment-dir", "chaos")
    assert files[0].read_text() == "{}"


@pytest.mark.parametrize(
    ("items", "arguments", "message"),
    [
        (sound(), ["--shard", "0/3"], "such as 1/3, 2/3 or 3/3"),
        (sound(), ["-A"], "Give either -A, or -n NAMESPACE, or paths"),
        (sound(), ["--images", "pull"], "need --prove"),
        (sound(), ["--baseline", "fleet.yaml"], "fleet.yaml"),
        (sound(replicas="two"), [], "fleet.yaml:1: deployment/web is not valid: spec.replicas"),
        (sound(strategy={"rollingUpdate": {"maxUnavailable": "half"}}), [], "fleet.yaml"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(items, arguments, message):
    assert message in audit(items, *arguments, "--report-dir", "out", expect=2)
    assert not Path("out").exists()
