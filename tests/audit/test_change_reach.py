"""--base renders only what a change can reach, and answers as it would with everything rendered."""

import json
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._audit.change import judging
from chaoskube_faults._sources import renderers
from support.audits import command
from support.fleets import budget, made, service, sound, webhook, workload
from support.repositories import application, committed, flux_kustomization, git, helm_release, written

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.tools]
HERE = Path()


def chart_of(name, items):
    """Its values can replace the replicas, add a label to the pods, and give them an argument."""
    text = yaml.safe_dump_all(items).replace("replicas: 2", "replicas: {{ .Values.replicas }}")
    return {
        f"charts/{name}/Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0"},
        f"charts/{name}/values.yaml": {"replicas": 2, "label": "plain", "argument": "none"},
        f"charts/{name}/templates/all.yaml": text.replace("LABEL", "{{ .Values.label }}").replace(
            "ARGUMENT", "{{ .Values.argument }}"
        ),
    }


def web(name="web"):
    container = {"args": ["ARGUMENT"], "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}
    return sound(name, None, labels={"LABEL": "true"}, container=container)


def with_flux(name, chart="web", ns=None, cluster="live", **values):
    return {
        f"clusters/{cluster}/{name}.yaml": flux_kustomization(name, f"./apps/{name}", targetNamespace=ns or name),
        f"apps/{name}/kustomization.yaml": {"resources": ["release.yaml"]},
        f"apps/{name}/release.yaml": helm_release(name, f"./charts/{chart}", values=values),
    }


def with_argo_cd(name, chart="web", ns=None, cluster="live", **values):
    source = {"path": f"charts/{chart}", "helm": {"valuesObject": values}}
    return {f"{cluster}/{name}.yaml": application(name, source, destination={"namespace": ns or name})}


@pytest.fixture
def compare(monkeypatch):
    """Return what is new or worse and the releases that were rendered, once the whole reading has agreed."""

    def compare(*arguments, expect=1):
        rendered, remembered = set(), renderers.remembered

        def noting(workspace, name, inputs, render):
            rendered.add(inputs[1] if name == "helm" else name)
            return remembered(workspace, name, inputs, render)

        def audit():
            return json.loads(command("audit", ".", "--base", "HEAD", "--json", *arguments, expect=expect))

        with monkeypatch.context() as patch:
            patch.setattr(renderers, "remembered", noting)
            narrow = audit()
        with monkeypatch.context() as patch:
            patch.setattr(judging, "Selection", lambda _: None)
            whole = audit()
        assert {**narrow, "notes": []} == {**whole, "notes": []}
        found = {(one["namespace"], one["workload"], one["incident"]) for one in narrow["findings"] if one["change"]}
        return found, rendered

    return compare


@pytest.fixture(params=[with_flux, with_argo_cd])
def release(request):
    committed(HERE, chart_of("web", web()) | request.param("one") | request.param("far"))
    return request.param


def test_an_unrelated_change_renders_nothing(release, compare):
    written(HERE, {"README.md": "More."})
    assert compare(expect=0) == (set(), set())


def test_a_release_s_values_render_that_release(release, compare):
    written(HERE, release("one", replicas=1))
    found, rendered = compare()
    assert (found, rendered - {"kustomize"}) == ({("one", "deployment/web", "node-drain")}, {"one"})


@pytest.mark.thorough
def test_a_shared_chart_reaches_all_its_releases(release, compare):
    committed(HERE, chart_of("other", web()) | release("apart", "other"))
    written(HERE, {"charts/web/values.yaml": {"replicas": 1, "label": "plain", "argument": "none"}})
    found, rendered = compare()
    assert ({ns for ns, _, _ in found}, "apart" in rendered) == ({"one", "far"}, False)


def test_another_release_s_webhook_is_met(release, compare):
    committed(HERE, chart_of("hooks", [webhook("guarded", failurePolicy="Fail")]) | release("hooks", "hooks"))
    written(HERE, release("one", label="guarded"))
    found, rendered = compare()
    assert (found, "far" in rendered) == ({("one", "deployment/web", "webhook-outage")}, False)


@pytest.mark.thorough
def test_a_new_webhook_reaches_every_release(release, compare):
    written(HERE, chart_of("hooks", [webhook("plain", failurePolicy="Fail")]) | release("hooks", "hooks"))
    assert {ns for ns, _, _ in compare()[0]} == {"one", "far"}


@pytest.mark.thorough
def test_a_budget_reaches_a_release_in_the_namespace_that_it_names(release, compare):
    policy = chart_of("policy", [budget("strict", "one", maxUnavailable=0, selector={"matchLabels": {"app": "web"}})])
    written(HERE, policy | release("policy", "policy"))
    assert compare()[0] == {("one", "deployment/web", "node-drain")}


@pytest.mark.thorough
def test_a_budget_is_met_although_its_chart_pieces_the_namespace_together(release, compare):
    strict = budget("strict", 'o{{ "ne" }}', maxUnavailable=0, selector={"matchLabels": {"strict": "true"}})
    committed(HERE, chart_of("policy", [strict]) | release("policy", "policy"))
    written(HERE, release("one", label="strict"))
    assert compare()[0] == {("one", "deployment/web", "node-drain")}


@pytest.mark.thorough
def test_callers_in_other_namespaces_are_named(release, compare):
    committed(HERE, release("near", argument="http://web.one:80") | release("next", argument="http://web.near:80"))
    written(HERE, release("one", replicas=1))
    assert compare()[1] - {"kustomize"} == {"one", "near", "next"}


@pytest.mark.thorough
def test_a_new_caller_makes_what_it_calls_worse(release, compare):
    metrics = service("store", None) | {
        "spec": {"selector": {"app": "store"}, "ports": [{"name": "metrics", "port": 9090}]}
    }
    committed(HERE, chart_of("store", [workload("store", None), metrics]) | release("data", "store"))
    written(HERE, release("one", argument="http://store.data:9090"))
    assert ("data", "deployment/store", "node-drain") in compare()[0]


def test_the_environment_has_its_name_although_the_others_are_not_rendered(compare):
    committed(HERE, chart_of("web", web()) | with_flux("one") | with_flux("far", cluster="staging"))
    written(HERE, with_flux("one", replicas=1))
    assert "far" not in compare()[1]


@pytest.mark.thorough
def test_values_from_a_config_map_and_variables_are_followed(compare):
    def settings(replicas, other):
        data = {"values.yaml": f"replicas: {replicas}", "REPLICAS": str(other)}
        return {
            "clusters/live/settings.yaml": [
                made("v1", "ConfigMap", "settings", ns, data=data) for ns in ("one", "flux-system")
            ]
        }

    source = [{"kind": "ConfigMap", "name": "settings"}]
    files = with_flux("one") | with_flux("two", replicas="${REPLICAS}") | settings(2, 2)
    files["apps/one/release.yaml"]["spec"]["valuesFrom"] = source
    files["clusters/live/two.yaml"]["spec"]["postBuild"] = {"substituteFrom": source}
    committed(HERE, chart_of("web", web()) | files)
    for replicas, ns in [((1, 2), "one"), ((2, 1), "two")]:
        written(HERE, settings(*replicas))
        assert compare()[0] == {(ns, "deployment/web", "node-drain")}


def test_a_chart_that_a_patch_names_is_followed(compare):
    patch = {"target": {"kind": "HelmRelease"}, "path": "../patch.yaml"}
    files = with_flux("one") | {"apps/one/kustomization.yaml": {"resources": ["release.yaml"], "patches": [patch]}}
    files["apps/patch.yaml"] = [[{"op": "replace", "path": "/spec/chart/spec/chart", "value": "./charts/other"}]]
    committed(HERE, chart_of("web", web()) | chart_of("other", web()) | files | with_flux("far"))
    written(HERE, {"charts/other/values.yaml": {"replicas": 1, "label": "plain", "argument": "none"}})
    assert compare()[0] == {("one", "deployment/web", "node-drain")}


@pytest.mark.thorough
def test_a_release_that_moves_to_another_cluster_is_new_there(compare):
    both = with_flux("far") | with_flux("stays", cluster="staging")
    committed(HERE, chart_of("web", web()) | both | with_flux("one", cluster="staging", replicas=1))
    git("mv", "clusters/staging/one.yaml", "clusters/live/")
    assert compare()[0] == {("one", "deployment/web", "node-drain")}


def test_a_chart_version_that_is_not_on_disk_for_the_base_hides_nothing(compare, tmp_path_factory):
    store = written(tmp_path_factory.mktemp("store"), chart_of("web", [workload(ns=None), service(ns=None)]))
    committed(HERE, {"release.yaml": helm_release("one", "web", "HelmRepository", "0.9.0")})
    assert compare("--charts", store, expect=0)[0] == set()
    written(HERE, {"release.yaml": helm_release("one", "web", "HelmRepository", "1.0.0")})
    assert ("shop", "deployment/web", "node-drain") in compare("--charts", store)[0]
