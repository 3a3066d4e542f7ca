"""Argo CD repositories, with the real helm and kustomize."""

from pathlib import Path

import pytest
import yaml

from chaoskube_faults._sources import ReadOptions, read_environments
from support.repositories import (
    application,
    chart,
    custom,
    deployment,
    git_repository,
    read_inputs,
    reasons_in,
    replicas_in,
    written,
)

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("in_repository")]
HERE = [Path()]
URL = "https://git.example.test/team/ops.git"


def application_set(generators, name, source, destination, **spec):
    template = {"metadata": {"name": name}, "spec": {"source": {"repoURL": URL, **source}, "destination": destination}}
    spec |= {"generators": generators, "template": template}
    return custom("argoproj.io/v1alpha1", "ApplicationSet", "all", "argocd", spec)


def test_an_app_of_apps_has_helm_kustomize_and_directory_sources(tmp_path):
    helm = {"valueFiles": ["big.yaml"], "parameters": [{"name": "image", "value": "example.test/$ARGOCD_APP_NAME:a,b"}]}
    kustomize = {"namePrefix": "our-", "replicas": [{"name": "web", "count": 4}], "images": ["example.test/web:2"]}
    stored = {"repoURL": "https://charts.example.test", "chart": "cache", "targetRevision": "1.0.0"}
    files = {
        "root.yaml": application("root", {"path": "apps"}, destination={"name": "in-cluster", "namespace": "argocd"}),
        "apps/all.yaml": [
            application("a", {"path": "chart", "helm": helm}),
            application("b", {"path": "base", "kustomize": kustomize}),
            application("c", {"path": "plain", "directory": {"recurse": True, "exclude": "{old/*,x.yaml}"}}),
            application("d", stored | {"helm": {"valueFiles": ["$own/chart/big.yaml"]}}, {"ref": "own"}),
            application("e", {"path": "base", "plugin": {"name": "own"}}),
        ],
        "chart/big.yaml": {"replicas": 3},
        "base/kustomization.yaml": {"resources": ["web.yaml"]},
        "base/web.yaml": deployment(),
        "plain/deep/queue.yaml": deployment("queue"),
        "plain/old/queue.yaml": deployment("old"),
        "plain/more.jsonnet": "{}",
    }
    written(tmp_path, files | chart("chart") | chart("store/cache", "cache"))
    reading = read_inputs(HERE, charts=(Path("store"),))
    expected = {"shop/a-web": 3, "shop/our-web": 4, "shop/queue": 1, "shop/d-cache": 3, "default/old": 1}
    assert replicas_in(reading) == expected
    images = {one.name: one.containers[0]["image"] for one in reading.manifests}
    assert (images["a-web"], images["our-web"]) == ("example.test/a:a,b", "example.test/web:2")
    reasons = reasons_in(reading)
    assert ("plugin" in reasons.pop("application/e"), "jsonnet" in reasons.pop("plain/more.jsonnet")) == (True, True)
    assert not reasons


@pytest.mark.parametrize(
    ("remote", "is_here", "is_assumed"),
    [
        ("git@git.example.test:Team/ops", True, False),
        ("https://token@git.example.test/fork/ops.git", True, True),
        (None, True, True),
        ("https://git.example.test/team/website.git", False, False),
    ],
)
def test_a_git_source_is_this_repository_unless_something_says_otherwise(tmp_path, remote, is_here, is_assumed):
    written(
        git_repository(tmp_path, remote), {"app.yaml": application("a", {"path": "web"}), "web/a.yaml": deployment()}
    )
    reading = read_inputs([Path("app.yaml")])
    assert (bool(reading.manifests), bool(reading.omissions), bool(reading.assumes)) == (
        is_here,
        not is_here,
        is_assumed,
    )


def test_each_destination_of_a_list_generator_is_an_environment(tmp_path):
    elements = [{"cluster": "eu", "values": {"size": "2"}}, {"cluster": "us", "values": {"size": "3"}}]
    source = {"path": "chart", "helm": {"releaseName": "r", "values": "replicas: {{values.size}}"}}
    generators = [{"list": {"elements": elements}}, {"clusters": {}}]
    every = application_set(generators, "web-{{ cluster }}", source, {"name": "{{cluster}}", "namespace": "shop"})
    written(tmp_path, chart("chart") | {"argo/set.yaml": every})
    eu, us = read_environments([Path("argo")], ReadOptions())
    assert [(one.environment, replicas_in(one)) for one in (eu, us)] == [
        ("argo (eu)", {"shop/r-web": 2}),
        ("argo (us)", {"shop/r-web": 3}),
    ]
    assert "clusters generator" in reasons_in(eu)["applicationset/all"]


def test_a_git_generator_finds_folders(tmp_path):
    folders = [{"path": "apps/*"}, {"path": "apps/old", "exclude": True}]
    generators = [{"git": {"repoURL": URL, "directories": folders}}]
    every = application_set(
        generators, "{{path.basenameNormalized}}", {"path": "{{path}}"}, {"namespace": "{{path[1]}}"}
    )
    written(tmp_path, {"set.yaml": every} | {f"apps/{name}/web.yaml": deployment() for name in ("a", "b", "old")})
    assert replicas_in(read_inputs([Path("set.yaml")])) == {"a/web": 1, "b/web": 1}


def test_a_git_generator_finds_files_and_fills_in_go_templates(tmp_path):
    generators = [{"git": {"repoURL": URL, "files": [{"path": "teams/**/config.json"}]}}]
    patch = yaml.safe_dump({"spec": {"source": {"helm": {"values": "replicas: {{ .size | default 5 }}"}}}})
    name, destination = "{{ .path.basename | normalize }}", {"namespace": "{{ index .path.segments 0 }}"}
    every = application_set(generators, name, {"path": "chart"}, destination, goTemplate=True, templatePatch=patch)
    teams = {"teams/Big_One/config.json": '{"size": 2}', "teams/x/small/config.json": "{}"}
    reading = read_inputs([written(tmp_path, chart("chart") | teams | {"set.yaml": every})])
    assert (replicas_in(reading), reading.omissions) == ({"teams/big-one-web": 2, "teams/small-web": 5}, [])


def test_an_application_may_manage_itself_but_not_multiply_without_end(tmp_path):
    child = yaml.safe_dump(application("{{ $.Release.Name }}-{{ . }}", {"path": "chart"}))
    endless = {"chart/templates/apps.yaml": "{{ range until 2 }}\n---\n" + child + "{{ end }}"}
    apps = [application("root", {"path": "apps"}), application("a", {"path": "chart"})]
    reading = read_inputs([written(tmp_path, chart("chart") | endless | {"apps/all.yaml": apps})])
    assert set(replicas_in(reading)) == {"shop/a-web", "shop/a-0-web", "shop/a-1-web"}
    assert ["has no end" in reason for reason in reasons_in(reading).values()] == [True] * 4
