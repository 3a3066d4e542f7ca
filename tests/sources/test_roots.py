"""The roots of a repository and their environments, with the real helm and kustomize."""

from pathlib import Path

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import ReadOptions, read_application, read_environments
from support.fleets import budget, workload
from support.repositories import chart, deployment, helm_release, read_inputs, reasons_in, replicas_in, written

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("in_repository")]
OVERLAYS = {
    "base/kustomization.yaml": {"resources": ["web.yaml"]},
    "base/web.yaml": "# the shop\n" + deployment(),
    "live/kustomization.yaml": {"resources": ["../base"], "namespace": "live", "patches": [{"path": "size.yaml"}]},
    "live/size.yaml": "\n\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 3}",
    "trial/kustomization.yaml": {"resources": ["../base"], "namePrefix": "try-"},
}


def environments(*paths, **options):
    readings = read_environments([Path(path) for path in paths], ReadOptions(**options))
    return {one.environment: sorted(manifest.title for manifest in one.manifests) for one in readings}


def test_each_overlay_is_an_environment_and_points_at_its_patch_or_base(tmp_path):
    written(tmp_path, OVERLAYS)
    live, trial = read_environments([Path()], ReadOptions())
    assert [(one.environment, replicas_in(one), one.manifests[0].place) for one in (live, trial)] == [
        ("live", {"live/web": 3}, "live/size.yaml:3"),
        ("trial", {"default/try-web": 1}, "base/web.yaml:2"),
    ]
    with pytest.raises(Refused, match=r"2 environments.*live, trial"):
        read_application([Path()], ReadOptions())
    assert environments(".", exclude=("trial",)) == environments("live") == {None: ["deployment/web"]}


def test_a_kustomization_at_the_top_hides_no_overlay_below_it(tmp_path):
    written(tmp_path, OVERLAYS | {"kustomization.yaml": {"resources": ["base"]}})
    assert environments(".") == {".": ["deployment/web"], "live": ["deployment/web"], "trial": ["deployment/try-web"]}
    assert environments("kustomization.yaml") == {None: ["deployment/web"]}
    assert replicas_in(read_application([Path()], ReadOptions())) == {"default/web": 1}


def test_a_kustomization_at_the_top_hides_no_folder_that_cannot_be_read(tmp_path, tmp_path_factory):
    written(tmp_path, {"kustomization.yaml": {"resources": ["web.yaml"]}, "web.yaml": deployment()})
    (tmp_path / "more").symlink_to(tmp_path_factory.mktemp("outside"))
    reading = read_inputs([Path()])
    assert (replicas_in(reading), list(reasons_in(reading))) == ({"default/web": 1}, ["more"])


def test_a_chart_at_the_top_hides_no_release_beside_it(tmp_path):
    release = helm_release("a", "absent")
    written(tmp_path, chart(".") | {"deploy/release.yaml": release, "ci/other.yaml": helm_release("b", "absent")})
    reading = read_inputs([Path()])
    assert (len(replicas_in(reading)), list(reasons_in(reading))) == (1, ["helmrelease/a"])
    assert read_inputs([Path("Chart.yaml")]).omissions == read_inputs([Path()], release="ours").omissions == []


def test_plain_folders_are_one_environment_unless_siblings_define_the_same_object(tmp_path):
    written(tmp_path, {"db/a.yaml": [workload("db")], "web/live/a.yaml": [workload(), budget()]})
    assert list(environments(".")) == [None]
    written(tmp_path, {"web/trial/a.yaml": [workload()], "more.yaml": [workload("more")]})
    live = ["deployment/web", "poddisruptionbudget/web"]
    assert environments(".") == {".": ["deployment/db", "deployment/more"], "web/live": live, "web/trial": live[:1]}
    assert environments("web/live", "web/trial", "db")["web/trial"] == ["deployment/db", "deployment/web"]


def test_a_bad_object_in_a_folder_is_named_by_its_place_and_hides_no_other(tmp_path):
    files = {"a/bad.yaml": deployment("bad", "many"), "b/one.yaml": deployment(), "b/two.yaml": deployment("web", 2)}
    reading = read_inputs([written(tmp_path, files)])
    assert replicas_in(reading) == {"default/web": 1}
    assert "a/bad.yaml:1: deployment/bad is not valid: spec.replicas" in reasons_in(reading)["deployment/bad"]
    assert "defined twice" in reasons_in(reading)["deployment/web"]


def test_helm_charts_of_a_kustomization_are_rendered_and_patched(tmp_path):
    settings = """namespace: shop
namePrefix: our-
helmCharts:
  - {name: web, releaseName: a, valuesFile: values.yaml, valuesInline: {replicas: 3}}
  - {name: redis, repo: "https://charts.example.test", version: 1.0.0}
"""
    files = {"app/kustomization.yaml": settings, "app/values.yaml": {"replicas": 2}} | chart("app/charts/web")
    written(tmp_path, files)
    reading = read_inputs([Path()])
    assert (replicas_in(reading), reading.manifests[0].place) == ({"shop/our-a-web": 3}, "app/kustomization.yaml:4")
    assert "--fetch" in reasons_in(reading)["app/charts/redis"]


def test_apply_gets_what_a_release_installs_and_no_encrypted_secret(tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"a": "ENC[...]"}, "sops": {}}
    written(tmp_path, chart("chart") | {"apps/all.yaml": [helm_release("a"), secret]})
    reading = read_application([Path()], ReadOptions())
    assert ([one.title for one in reading.manifests], reading.skipped) == (
        ["deployment/a-web"],
        ["secret/db (encrypted)"],
    )
