"""With --base, only what a change made new or worse counts, wherever its files have moved."""

import json
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from support.audits import command, stored
from support.fleets import budget, made, service, sound, workload
from support.repositories import chart, committed, git, git_repository, written

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.tools]
HERE = Path()
DRAIN = ("--incident", "node-drain")
PROMETHEUS = made("monitoring.coreos.com/v1", "Prometheus", "watch", "shop")
ENTRY = {"namespace": "shop", "workload": "deployment/web", "incident": "node-drain", "reason": "Known."}


def weak(name="web", ns="shop"):
    return [workload(name, ns), service(name, ns)]


def since(*arguments, base="HEAD", expect):
    return json.loads(command("audit", *arguments, "--base", base, *DRAIN, "--json", expect=expect))


def changes(*arguments, expect=1, **options):
    findings = since(*(arguments or ["."]), expect=expect, **options)["findings"]
    return {(one["environment"], one["workload"].partition("/")[2], one["change"]) for one in findings if one["change"]}


def overlay(name, **fields):
    return {f"{name}/kustomization.yaml": {"resources": ["../base"], **fields}}


def base_of(items):
    return {"base/kustomization.yaml": {"resources": ["all.yaml"]}, "base/all.yaml": items}


def test_new_and_worse_fail_and_what_broke_before_does_not():
    committed(HERE, {"a.yaml": [*weak("old"), *weak("worse"), *sound("new"), *weak("mended"), *weak("far")]})
    edited = [workload("old", container={"image": "example.test/old:2"}), service("old")]
    written(
        HERE,
        {
            "a.yaml": [
                *edited,
                *weak("worse"),
                budget("worse", maxUnavailable=0),
                *weak("new"),
                *sound("mended"),
                *weak("far"),
            ]
        },
    )
    result = since(".", expect=1)
    assert {(one["workload"], one["change"]) for one in result["findings"]} == {
        ("deployment/new", "new"),
        ("deployment/worse", "worse"),
        ("deployment/mended", None),
    }
    assert [(one["workload"], one["causes"]) for one in result["base"]["mended"]] == [
        ("deployment/mended", ["one-replica"])
    ]
    assert [one["workload"] for one in result["base"]["unchanged"]] == ["deployment/old"]


def test_a_step_forward_is_not_worse_but_the_step_back_is():
    committed(HERE, {"a.yaml": weak()})
    written(HERE, {"a.yaml": [workload(replicas=2), service()]})
    assert since(".", expect=0)["base"]["unchanged"][0]["causes"] == ["pods-share-a-node"]
    committed(HERE)
    written(HERE, {"a.yaml": weak()})
    assert "(it now has one-replica)" in command("audit", ".", "--base", "HEAD", expect=1)


def test_a_finding_is_worse_once_someone_would_notice():
    committed(HERE, {"a.yaml": [workload()]})
    written(HERE, {"a.yaml": weak()})
    assert changes() == {(None, "web", "worse")}


@pytest.mark.parametrize(
    ("files", "code", "says"),
    [
        ({"README.md": "More."}, 0, "affects none of the workloads"),
        ({"a.yaml": [*sound(), PROMETHEUS]}, 0, "findings: shop/deployment/web during a node drain (one-replica)"),
        ({"a.yaml": [workload(container={"image": "a:2"}), service(), PROMETHEUS]}, 0, "Nothing new breaks"),
        ({"b.yaml": weak("cart")}, 1, "1 finding is new"),
        ({"b.yaml": "kind: [Deployment"}, 3, "1 item could not be judged"),
    ],
)
def test_every_report_agrees_with_the_exit_code(files, code, says):
    committed(HERE, {"a.yaml": [*weak(), PROMETHEUS], ".gitignore": "out\nagain"})
    written(HERE, files)
    assert says in command("audit", ".", "--base", "HEAD", *DRAIN, "--report-dir", "out", expect=code)
    assert says in Path("out/summary.md").read_text().replace("\\", "")
    (run,) = stored("out/audit.sarif")["runs"]
    assert [one["level"] for one in run["results"]] == {0: [], 1: ["error"], 3: ["warning"]}[code]
    assert run["invocations"][0]["executionSuccessful"]
    cases = list(ET.parse("out/junit.xml").iter("testcase"))
    assert cases
    assert [part.tag for case in cases for part in case] == {0: [], 1: ["failure"], 3: ["error"]}[code]
    assert not Path("out/baseline.yaml").exists()
    assert says in command("report", "out/audit.json", "--report-dir", "again", expect=code)


def test_it_leaves_the_work_tree_and_the_repository_as_they_are():
    committed(HERE, {"a.yaml": sound(), "b.yaml": sound("cart"), "c.yaml": sound("same")})
    written(HERE, {"a.yaml": weak(), "untracked.yaml": weak("more"), ".git/hooks/post-index-change": "touch hooked"})
    git("rm", "--quiet", "b.yaml")
    Path(".git/hooks/post-index-change").chmod(0o755)
    Path("c.yaml").touch()  # git would refresh its entry in the index

    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in HERE.rglob("*")}

    before = state()
    assert changes() == {(None, "web", "new"), (None, "more", "new")}
    assert state() == before


def test_a_file_that_git_ignores_or_was_told_to_pass_over_is_not_taken_for_unchanged():
    committed(HERE, {"a.yaml": sound(), ".gitignore": "rendered.yaml"})
    git("update-index", "--assume-unchanged", "a.yaml")
    written(HERE, {"a.yaml": weak(), "rendered.yaml": weak("cart")})
    assert changes() == {(None, "web", "new"), (None, "cart", "new")}


def test_a_shared_base_counts_in_every_overlay_that_it_reaches():
    keeps = overlay("keeps", replicas=[{"name": "web", "count": 2}])
    committed(HERE, base_of(sound()) | overlay("one") | overlay("two") | keeps)
    written(HERE, base_of(sound(replicas=1)))
    assert {place for place, _, _ in changes()} == {"one", "two"}


def test_a_moved_overlay_is_not_new_but_a_copy_is():
    committed(HERE, base_of(weak()) | overlay("one"))
    written(HERE, overlay("a-copy"))
    assert changes() == {("a-copy", "web", "new")}
    committed(HERE)
    Path("one").rename("moved")
    assert changes(expect=0) == set()
    shutil.rmtree("moved")
    assert changes(expect=0) == set()


def test_moved_paths_are_followed_also_where_they_are_given(monkeypatch):
    committed(HERE, {"k8s/a.yaml": weak(), "k8s/broken.yaml": "kind: [Deployment", "k8s/gone.yaml": weak("gone")})
    git("mv", "k8s", "deploy")
    Path("deploy/gone.yaml").unlink()
    for path in (".", "deploy", "deploy/a.yaml", Path("deploy").absolute()):
        result = since(path, expect=0)
        assert (result["findings"], result["base"]["mended"]) == ([], [])
    written(HERE, {"added/b.yaml": weak("cart")})
    assert changes("deploy", "added") == changes("added") == {(None, "cart", "new")}
    monkeypatch.chdir("added")
    assert changes("../deploy", ".") == {(None, "cart", "new")}


def test_a_job_with_a_new_name_is_the_same_job():
    def job(name):
        return {"a.yaml": [workload(name, kind="Job", container={"imagePullPolicy": "Always"})]}

    committed(HERE, job("migrate-1"))
    written(HERE, job("migrate-2"))
    command("audit", ".", "--fail-on", "low", expect=1)
    command("audit", ".", "--fail-on", "low", "--base", "HEAD", expect=0)


def test_each_commit_is_read_with_its_own_values_and_config_file():
    low = ("--fail-on", "low")
    files = chart("chart") | {
        "prod.yaml": {"replicas": 2},
        "chart/templates/budget.yaml": budget(ns=None, maxUnavailable=1),
    }
    committed(HERE, files | {"chaoskube-faults.yaml": {"paths": ["chart"], "values": ["prod.yaml"]}})
    assert changes(*low, expect=0) == set()
    written(HERE, {"prod.yaml": {"replicas": 1}})
    assert changes(*low) == {(None, "web-web", "new")}
    git("checkout", "--quiet", ".")
    written(HERE, {"chaoskube-faults.yaml": {"paths": ["chart"]}})
    assert changes(*low) == {(None, "web-web", "new")}


def test_the_change_that_sets_up_the_gate_passes():
    committed(HERE, {"k8s/a.yaml": weak()})
    written(
        HERE, {"chaoskube-faults.yaml": {"paths": ["k8s"], "baseline": "known.yaml"}, "known.yaml": {"accepted": []}}
    )
    assert since(expect=0)["findings"] == []


def test_the_present_baseline_accepts_and_a_removed_entry_counts():
    known = ("k8s", "--baseline", "known.yaml")
    committed(HERE, {"k8s/a.yaml": sound(), "known.yaml": {"accepted": []}})
    written(HERE, {"k8s/a.yaml": weak(), "known.yaml": {"accepted": [ENTRY]}})
    assert changes(*known, expect=0) == {(None, "web", "new")}
    committed(HERE)
    written(HERE, {"known.yaml": {"accepted": []}})
    assert changes(*known) == {(None, "web", "worse")}


def test_all_is_new_where_the_base_does_not_render():
    committed(HERE, chart("chart") | {"chart/templates/bad.yaml": "{{ fail }}", "a.yaml": weak()})
    Path("chart/templates/bad.yaml").unlink()
    for paths in (["chart"], ["chart", "a.yaml"], ["."]):
        result = since(*paths, "--fail-on", "low", expect=1)
        assert [one["workload"] for one in result["findings"]] == ["deployment/web-web"]
        (note,) = result["notes"]
        assert "counts as new" in note
        assert "chaoskube-faults-" not in note


def test_a_pulled_dependency_serves_the_base_only_if_that_asked_for_the_same():
    def asking_for(version):
        wanted = [{"name": "cache", "version": version, "repository": "https://charts.example.test"}]
        return chart("chart", dependencies=wanted) | chart("chart/charts/cache", "cache", version)

    committed(HERE, asking_for("1.0.0") | {".gitignore": "charts/"})
    assert changes("chart", "--fail-on", "low", expect=0) == set()
    written(HERE, asking_for("2.0.0"))
    assert changes("chart", "--fail-on", "low") == {(None, "web-cache", "new")}


def test_a_submodule_is_read_as_the_base_had_it():
    committed(Path("library"), {"a.yaml": [*sound(), *weak("old")]})
    git("submodule", "--quiet", "add", Path("library").absolute(), "shared", folder=git_repository(Path("ops")))
    committed(Path("ops"))
    committed(Path("ops/shared"), {"a.yaml": [*weak(), *weak("old")]})
    assert changes("ops") == {(None, "web", "new")}


def test_a_branch_is_not_blamed_for_what_the_base_has_mended_since():
    start = committed(HERE, {"a.yaml": weak()})
    ahead = committed(HERE, {"a.yaml": sound()})
    git("checkout", "--quiet", start)
    assert since(".", base=ahead, expect=0)["base"]["commit"] == start


def test_before_the_first_commit_all_is_new():
    written(git_repository(HERE), {"a.yaml": weak()})
    assert changes() == {(None, "web", "new")}


def test_shards_of_a_change_merge():
    committed(HERE, {"k8s/a.yaml": sound()})
    written(HERE, {"k8s/a.yaml": weak()})
    for part, code in [(1, 0), (2, 1)]:
        command("audit", "k8s", "--base", "HEAD", "--shard", f"{part}/2", "--report-dir", part, expect=code)
    assert "affects 1 workload" in command("report", "1/audit.json", "2/audit.json", expect=1)
    command("audit", "k8s", "--report-dir", "whole", expect=1)
    assert "same --base" in command("report", "1/audit.json", "2/audit.json", "whole/audit.json", expect=2)


def test_what_cannot_be_compared_is_refused_with_the_remedy():
    def refusal(*arguments):
        return " ".join(command("audit", *arguments, expect=2).split())

    written(HERE, {"whole/a.yaml": weak()})
    assert "in no git repository" in refusal("whole", "--base", "HEAD")
    first = committed(Path("whole"))
    committed(Path("whole"))
    git("clone", "--quiet", "--depth=1", Path("whole").absolute().as_uri(), "shallow")
    assert "fetch-depth: 0" in refusal("shallow", "--base", first)
    assert "no such commit" in refusal("whole", "--base", "--output=x")
    assert "--base is empty" in refusal("whole", "--base", " ")
    assert "not a cluster or a pipe" in refusal("-", "--base", "HEAD")
    assert "not a cluster or a pipe" in refusal("-A", "--base", "HEAD")
