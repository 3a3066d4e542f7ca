"""A finding that goes only because its workload lost its Service, or its file cannot be read, is not fixed."""

import json
from pathlib import Path

import pytest

from support.audits import command
from support.fleets import made, service, sound, workload
from support.repositories import committed, written

pytestmark = pytest.mark.usefixtures("in_tmp_path")
HERE = Path()
WEB = workload(replicas=2)
GATE = ("audit", "k8s", "--baseline", "known.yaml")
SLICE = made("discovery.k8s.io/v1", "EndpointSlice", "web-1", "shop")
SLICE["metadata"]["labels"] = {"kubernetes.io/service-name": "web"}


def with_spec(**spec):
    return service() | {"spec": service()["spec"] | spec}


MISTYPED = with_spec(selector={"app": "wb"})


def after(items, *arguments, expect):
    committed(HERE, {"k8s/a.yaml": [WEB, service(), *sound("other")]})
    written(HERE, {"k8s/a.yaml": [*items, *sound("other")]})
    arguments = "audit", "k8s", "--base", "HEAD", "--incident", "rollout", "--json", *arguments
    return json.loads(command(*arguments, expect=expect))


def relabelled(label):
    item = workload(replicas=2, labels={"app": label})
    item["spec"]["selector"] = {"matchLabels": {"app": label}}
    return item


@pytest.mark.tools
@pytest.mark.parametrize(
    ("items", "check"),
    [
        ([WEB, MISTYPED], "spec.selector (app: wb) against the pod labels of deployment/web (app: web)"),
        ([relabelled("site"), service()], "(app: site)"),
        ([WEB, with_spec(selector=None)], "spec.selector (not set)"),
        ([service()], "remove the Service too"),
    ],
)
def test_a_service_that_no_longer_selects_anything_does_not_pass(items, check):
    result = after(items, expect=3)
    (entry,) = result["not_judged"]
    assert (entry["name"], result["base"]["mended"]) == ("service/web", [])
    assert "selected deployment/web before" in entry["reason"]
    assert check in entry["reason"]


@pytest.mark.tools
@pytest.mark.parametrize(
    "items",
    [
        [],
        [WEB],
        [workload(replicas=0), service()],
        [relabelled("site"), with_spec(selector={"app": "site"})],
        [WEB, with_spec(selector={"app": "other"})],
        [with_spec(type="ExternalName", externalName="web.example.test")],
        [with_spec(selector=None), SLICE],
    ],
)
def test_a_deliberate_change_passes_and_fixes_nothing(items):
    result = after(items, expect=0)
    assert (result["not_judged"], result["base"]["mended"]) == ([], [])


@pytest.mark.tools
def test_a_real_fix_counts_although_the_service_is_renamed():
    fixed, renamed, _ = sound()
    renamed["metadata"]["name"] = "site"
    assert [one["workload"] for one in after([fixed, renamed], expect=0)["base"]["mended"]] == ["deployment/web"]


@pytest.mark.tools
def test_an_emptied_service_can_be_accepted_and_that_entry_is_not_called_idle():
    written(HERE, {"known.yaml": {"not_judged": [{"name": "shop/service/web", "reason": "Deployed elsewhere."}]}})
    assert after([MISTYPED], "--baseline", "known.yaml", expect=0)["not_judged"][0]["accepted"]
    assert "match nothing" not in command(*GATE, expect=0)


def gated(files):
    written(HERE, {"k8s/web.yaml": [WEB], "k8s/service.yaml": [service()], "k8s/other.yaml": sound("other")})
    command(*GATE, "--update-baseline", expect=0)
    written(HERE, files)


@pytest.mark.parametrize(
    ("files", "code", "says"),
    [
        ({"k8s/service.yaml": [MISTYPED]}, 0, "may not be a fix: service/web in shop selects no workload"),
        ({"k8s/web.yaml": "kind: ["}, 3, "because k8s/web.yaml could not be judged"),
        ({"k8s/service.yaml": "kind: ["}, 3, "because k8s/service.yaml could not be judged"),
    ],
)
def test_an_entry_that_only_seems_to_be_over_is_kept(files, code, says):
    gated(files)
    said = command(*GATE, expect=code)
    assert says in said
    assert "Remove them" not in said
    assert "annotate the object" not in said
    assert "Removed" not in command(*GATE, "--update-baseline", expect=0)


def test_an_entry_that_is_fixed_goes_although_another_service_selects_nothing():
    fixed, _, limit = sound()
    gated({"k8s/web.yaml": [fixed, limit, service("idle", "elsewhere")]})
    assert "Remove them" in command(*GATE, expect=0)
    written(HERE, {"k8s/idle.yaml": [service("idle")]})
    assert "Removed shop/deployment/web under rollout" in command(*GATE, "--update-baseline", expect=0)


@pytest.mark.parametrize("gate", [GATE, pytest.param(("audit", "k8s", "--base", "HEAD"), marks=pytest.mark.tools)])
def test_a_new_cause_is_told_from_the_known_ones(gate):
    gated({})
    if "--base" in gate:
        committed(HERE)
    written(HERE, {"k8s/web.yaml": [workload(replicas=2, strategy={"type": "Recreate"})]})
    said = command(*gate, "--incident", "rollout", expect=1)
    assert "Why (recreate-strategy, NEW)" in said
    assert "Why (no-readiness-probe, known before)" in said
    assert said.endswith("explain recreate-strategy\n")
