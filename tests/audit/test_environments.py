"""Each overlay is judged, accepted, sharded and fixed apart, and what they share is shown once."""

import json
import re
import shlex
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._audit.environments import folder_for
from support.audits import audit, command, stored
from support.commands import ROOT
from support.docs import blocks_in
from support.fleets import budget, made, saved_fleet, service, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
OUT = ("--report-dir", "out")
WATCH = made("monitoring.coreos.com/v1", "Prometheus", "watch", "shop")


def environments(**items):
    """Write plain folders, which are environments since each defines deployment/web."""
    for name, own in items.items():
        Path(name).mkdir(exist_ok=True)
        saved_fleet(Path(name), own)


def weak(replicas=2, *others):
    return [workload(replicas=replicas), service(), *others]


def breaking(*arguments, expect=1):
    said = command("audit", "--json", *arguments, expect=expect)
    findings = json.loads(said.replace("Fixes: fixes\n", ""))["findings"]  # that line goes to standard error
    broken = (found for found in findings if found["predicted"] == "breaks" and not found["accepted"])
    return sorted((found["environment"], found["incident"]) for found in broken)


def test_a_budget_in_one_environment_protects_nothing_in_another():
    environments(prod=weak(3, budget(maxUnavailable=1)), staging=weak(2))
    assert breaking(".") == [("prod", "rollout"), ("staging", "node-drain"), ("staging", "rollout")]
    assert breaking("staging") == [(None, "node-drain"), (None, "rollout")]


def test_a_shared_finding_is_shown_once_and_reported_for_each():
    environments(prod=weak(3, WATCH), staging=weak(2, WATCH))
    said = command("audit", ".", "--incident", "rollout", *OUT, expect=1)
    for text in (said, Path("out/summary.md").read_text()):
        assert (text.count("no-pre-stop-pause"), text.count("prometheus/watch")) == (1, 1)
        assert len(re.findall(r"shop/deployment/web[ |]+prod, staging", text)) == 1
    assert "shop/deployment/web (in prod, staging) breaks during a rollout" in said
    result = stored("out/audit.json")
    assert result["version"] == 2
    for entries in (result["findings"], result["not_judged"]):
        assert [entry["environment"] for entry in entries] == ["prod", "staging"]
    assert len({(case.get("classname"), case.get("name")) for case in ET.parse("out/junit.xml").iter("testcase")}) == 4
    prints = [alert["partialFingerprints"] for alert in stored("out/audit.sarif")["runs"][0]["results"]]
    assert len({value for one in prints for value in one.values()}) == 8
    assert len(set(re.findall(r' id="(f[^"]+)"', Path("out/report.html").read_text()))) == 2


def test_a_workload_is_shown_once_although_each_overlay_gives_it_another_namespace():
    Path("overlays").mkdir()
    environments(**{f"overlays/{ns}": [workload(ns=ns), workload("db", "data")] for ns in ("dev", "prod")})
    saved_fleet(Path("overlays/prod"), [workload("db", "data", replicas=2), workload(ns="prod")])
    said = command("audit", ".", "--incident", "node-drain", expect=1)
    assert re.findall(r"^(\S+) +(dev|prod|dev, prod) +breaks$", said, re.MULTILINE) == [
        ("data/deployment/db", "dev"),
        ("deployment/web", "dev, prod"),
        ("data/deployment/db", "prod"),
    ]
    assert "data/deployment/db (in dev), deployment/web (in dev, prod) break during a node drain" in said


def test_a_baseline_accepts_in_the_environment_that_it_names_or_else_in_all():
    environments(prod=weak(3), staging=weak(2))
    entry = {"namespace": "shop", "workload": "deployment/web", "reason": "Known."}
    entries = [entry | {"incident": "rollout"}, entry | {"incident": "node-drain", "environment": "./staging/"}]
    Path("known.yaml").write_text(yaml.dump({"accepted": entries}))
    assert breaking(".", "--baseline", "known.yaml") == [("prod", "node-drain")]
    assert breaking("staging", "--baseline", "known.yaml", expect=0) == []
    assert breaking("prod", "--baseline", "known.yaml") == [(None, "node-drain")]


def test_the_offered_baseline_accepts_nothing_that_later_breaks_elsewhere():
    environments(prod=sound(), staging=weak(2, WATCH))
    command("audit", ".", *OUT, expect=1)
    command("audit", ".", "--baseline", "out/baseline.yaml", expect=0)
    environments(prod=[*sound(), WATCH])
    command("audit", ".", "--baseline", "out/baseline.yaml", expect=3)
    environments(prod=weak(3, budget(maxUnavailable=1)))
    assert breaking(".", "--baseline", "out/baseline.yaml") == [("prod", "rollout")]


def test_shards_merge_into_the_whole_audit(tmp_path_factory):
    environments(dev=weak(1, WATCH), prod=[*sound(), *sound("cart")], staging=weak(2, WATCH))
    out = tmp_path_factory.mktemp("reports")
    command("audit", ".", "--report-dir", out / "whole", expect=1)
    for part, code in [(1, 1), (2, 3), (3, 1)]:
        command("audit", ".", "--shard", f"{part}/3", "--report-dir", out / str(part), expect=code)
    command("report", *(out / part / "audit.json" for part in "312"), "--report-dir", out / "merged", expect=1)
    assert stored(out / "merged/audit.json") == stored(out / "whole/audit.json")


def test_each_environment_gets_its_own_experiments():
    environments(prod=weak(3), staging=weak(2))
    command("audit", ".", "--incident", "rollout", "--experiment-dir", "chaos", expect=1)
    assert sorted(path.parent.name for path in Path("chaos").rglob("shop.deployment.web.rollout.json")) == [
        "prod",
        "staging",
    ]


def test_a_link_leads_no_fix_out_of_its_folder(tmp_path_factory):
    environments(prod=weak(3), staging=weak(2))
    Path("fixes").mkdir()
    Path("fixes/staging").symlink_to(elsewhere := tmp_path_factory.mktemp("elsewhere"))
    assert "leads out of fixes" in command("audit", ".", "--fix-dir", "fixes", expect=2)
    assert not list(elsewhere.iterdir())


def test_every_environment_has_a_folder_of_its_own_inside():
    names = [".", "..", "../a", "/a", "/b/a", "a", "a/b", "生产"]
    folders = {folder_for(Path("fixes"), name).resolve() for name in names}
    assert len(folders) == len(names)
    assert all(Path("fixes").resolve() in folder.parents for folder in folders)


@pytest.mark.tools
def test_the_manuals_steps_put_one_environments_fixes_in_force():
    section = re.search(r"With several \[environments(.+?)\n## ", (ROOT / "docs/audit.md").read_text(), re.DOTALL)[1]
    first, *steps = map(shlex.split, blocks_in(section, "sh")[0].strip().splitlines())
    environments(base=weak(3))
    Path("base/kustomization.yaml").write_text("resources: [fleet.yaml]")
    for name, count in [("production", 3), ("staging", 1)]:
        (folder := Path("overlays", name)).mkdir(parents=True)
        settings = {"namespace": name, "namePrefix": "eu-", "replicas": [{"name": "web", "count": count}]}
        (folder / "kustomization.yaml").write_text(yaml.dump({"resources": ["../../base"], **settings}))

    command(*first[1:], expect=1)
    for step in steps:
        subprocess.run(step, check=True)
    Path("overlays/production/kustomization.yaml").write_text(blocks_in(section, "yaml")[0])
    assert {environment for environment, _ in breaking(*first[2:])} == {"overlays/staging"}

    environments(base=weak(3, workload("cart", replicas=2)))
    assert ("overlays/production", "node-drain") in breaking(*first[2:])
    assert {environment for environment, _ in breaking(*first[2:])} == {"overlays/staging"}


@pytest.mark.parametrize(("namespace", "metadata"), [("default", {"namespace": "default"}), (None, {})])
def test_a_new_budget_states_the_namespace_that_its_workload_states(namespace, metadata):
    audit([workload(ns=namespace, replicas=2)], "--fix-dir", "fixes")
    written = yaml.safe_load(Path("fixes/default.poddisruptionbudget.web.budget.yaml").read_text())
    assert written["metadata"] == {"name": "web"} | metadata


def test_a_folder_of_unreadable_manifests_is_not_judged_and_one_of_other_files_is_refused():
    Path("k8s").mkdir()
    Path("k8s/notes.yaml").write_text("a: b")
    assert "holds no Kubernetes object" in command("audit", "k8s", expect=2)
    Path("k8s/web.yaml").write_text("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{ name }}")
    command("audit", "k8s", *OUT, expect=3)
    assert [entry["name"] for entry in stored("out/audit.json")["not_judged"]] == ["k8s/web.yaml"]


def test_the_config_files_exclude_starts_at_its_folder():
    environments(dev=weak(1), prod=weak(3), staging=weak(2))
    Path("ci").mkdir()
    Path("ci/gate.yaml").write_text("paths: [..]\nexclude: [../dev/]\nincidents: [rollout]")
    assert breaking("--config", "ci/gate.yaml") == [("prod", "rollout"), ("staging", "rollout")]
