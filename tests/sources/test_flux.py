"""Flux repositories, with the real helm and kustomize."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest

from chaoskube_faults._sources import ReadOptions, read_environments
from chaoskube_faults._sources.flux.variables import Variables
from support.fleets import made
from support.repositories import (
    chart,
    custom,
    deployment,
    flux_kustomization,
    flux_source,
    helm_release,
    read_inputs,
    reasons_in,
    replicas_in,
    written,
)

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("in_repository")]
HERE = [Path()]
ENCRYPTED = "ENC[AES256_GCM,data:c2VzYW1l,iv:a,tag:b,type:str]"


def holder(kind, name, namespace, /, **data):
    header = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}}
    return header | {"data": data}


def scaled_to(replicas, **target):
    return {
        "target": {"kind": "Deployment", **target},
        "patch": f"- {{op: add, path: /spec/replicas, value: {replicas}}}",
    }


def test_each_cluster_is_an_environment_with_its_patches_components_and_variables(tmp_path):
    files = {
        "apps/web.yaml": deployment("web", "${REPLICAS:=2}"),
        "apps/inner/kustomization.yaml": {"resources": ["queue.yaml"]},
        "apps/inner/queue.yaml": deployment("queue"),
        "parts/cache/kustomization.yaml": {"kind": "Component", "resources": ["cache.yaml"]},
        "parts/cache/cache.yaml": deployment("${APP}-cache"),
    }
    for name, spec in {
        "staging": {"postBuild": {"substitute": {"OTHER": "x"}}},
        "production": {
            "components": ["../parts/cache"],
            "patches": [scaled_to(5, name="queue")],
            "postBuild": {"substitute": {"APP": "web"}, "substituteFrom": [{"kind": "ConfigMap", "name": "sizes"}]},
        },
    }.items():
        sync = [
            flux_source("GitRepository", "flux-system", "ssh://git@git.example.test/team/ops"),
            flux_kustomization("flux-system", f"./clusters/{name}"),
        ]
        files[f"clusters/{name}/flux-system/gotk-sync.yaml"] = sync
        files[f"clusters/{name}/flux-system/kustomization.yaml"] = {"resources": ["gotk-sync.yaml"]}
        files[f"clusters/{name}/apps.yaml"] = flux_kustomization("apps", "./apps", targetNamespace="shop", **spec)
        files[f"clusters/{name}/sizes.yaml"] = holder("ConfigMap", "sizes", "flux-system", REPLICAS="3", APP="lost")
    production, staging = read_environments([written(tmp_path, files).relative_to(tmp_path)], ReadOptions())
    assert (staging.environment, replicas_in(staging)) == ("clusters/staging", {"shop/web": 2, "shop/queue": 1})
    assert replicas_in(production) == {"shop/web": 3, "shop/queue": 5, "shop/web-cache": 1}
    assert production.omissions == staging.omissions == []
    places = {one.name: one.place for one in production.manifests}
    assert [places[name] for name in ("web", "queue", "web-cache")] == [
        "apps/web.yaml:1",
        "clusters/production/apps.yaml:1",
        "parts/cache/cache.yaml:1",
    ]


def test_a_parents_patch_reaches_a_kustomization_that_lies_beside_it(tmp_path):
    patch = {"target": {"name": "apps"}, "patch": "- {op: add, path: /spec/targetNamespace, value: shop}"}
    files = {
        "flux/apps.yaml": flux_kustomization("apps", "./apps"),
        "flux/root.yaml": flux_kustomization("root", "./flux", patches=[patch]),
        "apps/web.yaml": deployment(),
    }
    assert replicas_in(read_inputs([written(tmp_path, files)])) == {"shop/web": 1}


def test_a_release_has_its_name_namespace_values_and_post_renderers(tmp_path):
    sources = [
        {"kind": "ConfigMap", "name": "sizes"},
        {"kind": "Secret", "name": "image", "valuesKey": "name", "targetPath": "image"},
    ]
    releases = [
        helm_release("a", values={"replicas": 3}, valuesFrom=sources[:1], targetNamespace="eu"),
        helm_release("b", valuesFrom=sources, releaseName="named"),
        helm_release("c", postRenderers=[{"kustomize": {"patches": [scaled_to(7)]}}]),
        helm_release("d"),
    ]
    holders = [
        holder("ConfigMap", "sizes", "shop", **{"values.yaml": "replicas: 2"}),
        holder("Secret", "image", "shop", name=base64.b64encode(b"example.test/own:2").decode()),
    ]
    written(tmp_path, chart("chart") | {"apps/releases.yaml": releases, "settings/all.yaml": holders})
    reading = read_inputs(HERE)
    assert replicas_in(reading) == {"eu/eu-a-web": 3, "shop/named-web": 2, "shop/c-web": 7, "shop/d-web": 1}
    by_name = {one.name: one for one in reading.manifests}
    assert by_name["named-web"].containers[0]["image"] == "example.test/own:2"
    assert (by_name["eu-a-web"].place, by_name["d-web"].file) == ("apps/releases.yaml:1", "chart/templates/web.yaml")
    assert by_name["c-web"].release.asked_by.title == "helmrelease/c"


def test_a_chart_from_elsewhere_is_found_by_name_or_is_named(tmp_path):
    objects = [
        flux_source("HelmRepository", "flux-system", "https://charts.example.test"),
        flux_source("OCIRepository", "oci", "oci://registry.example.test/charts/web", "shop", ref={"tag": "3.0.0"}),
        helm_release("ranged", "web", "HelmRepository", "1.x"),
        helm_release("newer", chartRef={"kind": "OCIRepository", "name": "oci"}),
        helm_release("absent", "redis", "HelmRepository", "1.0.0"),
        helm_release("wrong", values=["a"]),
    ]
    written(tmp_path, chart("store/one") | chart("store/two", version="2.0.0") | {"apps/all.yaml": objects})
    reading = read_inputs(HERE, charts=(Path("store"),))
    found = {one.name: (one.containers[0]["image"], one.assumes) for one in reading.manifests if one.pod}
    assert found.pop("ranged-web") == ("example.test/web:1.0.0", ())
    assert "version 2.0.0, from store/two, though 3.0.0" in found.pop("newer-web")[1][0]
    assert not found
    reasons = reasons_in(reading)
    assert "redis 1.0.0 from https://charts.example.test is not on disk" in reasons["helmrelease/absent"]
    assert "helmrelease/wrong is not valid: spec.values should be a mapping" in reasons["helmrelease/wrong"]


def test_what_a_dependency_in_another_version_renders_wrongly_names_that_version(tmp_path):
    needs = {
        "apiVersion": "v2",
        "name": "outer",
        "version": "1.0.0",
        "dependencies": [{"name": "web", "version": "5.0.0", "repository": "https://charts.example.test"}],
    }
    files = chart("store/web") | {"store/web/templates/odd.yaml": "kind: Middleware\nmetadata: {name: odd}"}
    written(tmp_path, files | {"app/outer/Chart.yaml": needs, "app/web.yaml": deployment()})
    (omission,) = read_inputs([Path("app")], charts=(Path("store"),)).omissions
    assert "no apiVersion. The chart web is judged in version 1.0.0" in omission.reason


def test_a_token_from_a_plain_secret_reaches_no_report(tmp_path):
    variables = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    secret = holder("Secret", "variables", "flux-system", PULL_TOKEN="k9x2m7q4w8z1")
    files = {
        "flux/apps.yaml": [flux_kustomization("apps", "./apps", postBuild=variables), secret],
        "apps/web.yaml": deployment("web-${PULL_TOKEN}"),
    }
    written(tmp_path, files)
    result = subprocess.run(
        [sys.executable, "-m", "chaoskube_faults", "audit", ".", "--report-dir", "out"],
        capture_output=True,
        text=True,
        check=False,
    )
    said = result.stdout + result.stderr + "".join(file.read_text() for file in Path("out").glob("*.*"))
    assert "deployment/web-" in said
    assert "k9x2m7q4w8z1" not in said


def test_encrypted_and_absent_values_are_named_and_never_shown(tmp_path):
    variables = {"substituteFrom": [{"kind": "Secret", "name": "variables"}, {"kind": "ConfigMap", "name": "gone"}]}
    secrets = [
        holder("Secret", "variables", "flux-system", TAG=ENCRYPTED),
        holder("Secret", "values", "shop", **{"values.yaml": ENCRYPTED}),
    ]
    files = {
        "flux/apps.yaml": [flux_kustomization("apps", "./apps", postBuild=variables), *secrets],
        "apps/web.yaml": deployment("web", 2, "example.test/web:${TAG}") + "---\n" + deployment("sized", "${COUNT}"),
        "apps/release.yaml": helm_release("a", valuesFrom=[{"kind": "Secret", "name": "values"}]),
    }
    reading = read_inputs([written(tmp_path, chart("chart") | files)])
    said = {one.name: " ".join(one.assumes) for one in reading.manifests if one.pod}
    assert "TAG is encrypted in secret/variables" in said["web"]
    assert "secret/values, whose values.yaml is encrypted" in said["a-web"]
    assert "spec.replicas" in reasons_in(reading)["deployment/sized"]
    assert "COUNT may be set by configmap/gone" in reasons_in(reading)["deployment/sized"]
    assert "ENC[" not in str([said, reading.omissions, [one.content for one in reading.manifests if one.pod]])


@pytest.mark.parametrize("origin", ["@all/apps/live/**", "@all/apps/live/"])
def test_an_artifact_generator_leads_back_to_its_folders(tmp_path, origin):
    spec = {
        "sources": [{"alias": "all", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [{"name": "apps", "copy": [{"from": origin, "to": "@artifact/live/"}]}],
    }
    objects = [
        custom("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "parts", "flux-system", spec),
        flux_kustomization(
            "a", "./live", targetNamespace="shop", sourceRef={"kind": "ExternalArtifact", "name": "apps"}
        ),
        flux_kustomization("b", "./live", sourceRef={"kind": "OCIRepository", "name": "vendor"}),
    ]
    reading = read_inputs([written(tmp_path, {"flux/all.yaml": objects, "apps/live/web.yaml": deployment()})])
    assert (replicas_in(reading), list(reasons_in(reading))) == ({"shop/web": 1}, ["kustomization/b"])


def test_a_release_that_needs_anothers_crd_waits_for_it(tmp_path):
    definition = made("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.test")
    definition["spec"] = {
        "group": "example.test",
        "names": {"kind": "Widget"},
        "versions": [{"name": "v1", "served": True}],
    }
    check = '{{ if not (.Capabilities.APIVersions.Has "example.test/v1") }}{{ fail "no widgets" }}{{ end }}'
    files = chart("chart") | chart("operator", "operator") | {"chart/templates/check.yaml": check}
    files |= {
        "operator/crds/widgets.yaml": definition,
        "apps.yaml": [helm_release("a"), helm_release("b", "./operator")],
    }
    reading = read_inputs([written(tmp_path, files)])
    assert (replicas_in(reading), reading.omissions) == ({"shop/a-web": 1, "shop/b-operator": 1}, [])


def test_a_variable_that_nothing_fills_in_has_its_default(tmp_path):
    (web,) = read_inputs([written(tmp_path, {"a.yaml": deployment("web", "${COUNT:=2}")}) / "a.yaml"]).manifests
    assert (web.spec["replicas"], web.assumes) == (2, ("The variable COUNT is taken to have its default.",))


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${A} $A $${A} ${NONE}.", "eu-west-1 $A ${A} ."),
        ("${NONE:=x} ${NONE:-${A}} ${A:=x}", "x eu-west-1 eu-west-1"),
        ("${A^} ${A^^} ${#A} ${A:3} ${A:3:4}", "Eu-west-1 EU-WEST-1 9 west-1 west"),
        ("${A#*-} ${A##*-} ${A%-*} ${A%%-*}", "west-1 1 eu-west eu"),
        ("${A/-/.} ${A//-/} ${A/#eu/us} ${A/%1/2}", "eu.west-1 euwest1 us-west-1 eu-west-2"),
        ("    kustomize.toolkit.fluxcd.io/substitute: disabled\n${A}", None),
    ],
)
def test_variables_are_filled_in_as_bash_would(text, filled):
    assert Variables({"A": "eu-west-1"}).fill(text.encode()) == ((filled or text).encode(), [])
