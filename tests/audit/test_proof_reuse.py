"""Which results a proof takes from an earlier run or from an equal workload. Nothing here boots a sandbox."""

import base64
import json
from dataclasses import replace

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.proofs import batches, cache, planning
from chaoskube_faults._audit.proofs.outcomes import Proved
from chaoskube_faults._audit.proofs.placing import Pool
from chaoskube_faults._audit.proofs.planning import Case
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources import Manifest
from support.fleets import IMAGE, autoscaler, budget, claim, made, mounting, pausing, service, sound, webhook, workload

STAND_INS = Options(images="stand-in")
BUILT_IN = "registry.sandbox.test/web:1"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REQUESTING = {"resources": {"requests": {"cpu": "1"}}}
QUOTA = made("v1", "ResourceQuota", "team", "shop", spec={"hard": {"requests.cpu": "5"}})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path / "proofs"))
    monkeypatch.setattr(cache, "_tools_of", lambda *versions: " ".join(versions))  # it would fetch the programs
    return tmp_path / "proofs"


def fleet_of(items):
    return Fleet([Manifest(item, "test") for item in items])


def cases_of(items, incident="rollout", sandbox=STAND_INS):
    """Return the case of each workload, by its name."""
    fleet = fleet_of(items)
    needs = replace(AUDITED[incident].twin, has_real_images=bool(sandbox.archives) or sandbox.images != "stand-in")
    groups = batches.groups_of(fleet.workloads, batches.are_related_by_facts)
    cases = [Case(incident, Pool(group, ()), group) for group in groups]
    for case in cases:
        planning.identify(case, fleet, needs, cache.ProofCache(sandbox, fleet), {})
    return {one.name: case for case in cases for one in case.judged}


def key_of(items, *arguments):
    return cases_of(items, *arguments)["web"].key


def annotated(item, **facts):
    item["metadata"]["annotations"] = {f"chaoskube-faults/{key.replace('_', '-')}": facts[key] for key in facts}
    return item


def proved(verdict="held", cause="It held.", met="It met it.", **evidence):
    return Proved(verdict, {"cause": cause, "met": met, "rests_on": "A stand-in.", "warnings": []} | evidence)


def differences(name):
    """Return variants of `sound(name)`, each with the incident whose replay can tell it from that."""
    main, its_service, its_budget = sound(name)
    own = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
    hook = {"exec": {"command": ["sh", "-c", "sleep $PAUSE"]}}
    return {
        "replicas": ("rollout", sound(name, replicas=3)),
        "strategy": ("rollout", sound(name, strategy={"type": "Recreate"})),
        "paused": ("registry-outage", sound(name, paused=True)),
        "deadline": ("slow-registry", sound(name, progressDeadlineSeconds=20)),
        "pause": ("rollout", sound(name, container=pausing(1))),
        "hook": ("rollout", sound(name, container={"lifecycle": {"preStop": hook}})),
        "grace": ("long-grace", sound(name, pod={"terminationGracePeriodSeconds": 10**17 - 1})),
        "latest": ("registry-outage", sound(name, container=pausing(5) | {"image": IMAGE})),
        "built in": ("rollout", sound(name, container=pausing(5) | {"image": BUILT_IN})),
        "no Service": ("rollout", [main, its_budget]),
        "no budget": ("node-drain", [main, its_service]),
        "budget": ("node-drain", [main, its_service, budget(name, maxUnavailable=0)]),
        "two budgets": (
            "node-drain",
            [*sound(name), its_budget | {"metadata": {"name": name * 2, "namespace": "shop"}}],
        ),
        "autoscaler": ("rollout", [*sound(name), autoscaler(name, minReplicas=2)]),
        "fact": ("rollout", [annotated(sound(name)[0], singleton="true"), its_service, its_budget]),
        "claim": ("slow-volume", [*sound(name, pod=mounting(name)), claim(name)]),
        "apart": ("rollout", sound(name, pod={"affinity": {"podAntiAffinity": {REQUIRED: [own]}}})),
        "tied": ("node-drain", sound(name, pod={"nodeName": "edge"})),
        "unknown field": ("rollout", sound(name, pod={"fieldOfNextYear": 1})),
    }


@pytest.mark.parametrize("difference", differences("web"))
def test_what_a_replay_can_see_makes_another_key_and_another_replay(difference):
    incident, items = differences("web")[difference]
    cases = cases_of([*items, *sound("usual"), *differences("same")[difference][1]], incident)
    assert cases["web"].key != key_of(sound(), incident)
    assert cases["web"].likeness != cases["usual"].likeness
    assert cases["web"].likeness == cases["same"].likeness


def test_workloads_that_differ_only_in_their_programs_get_one_replay():
    other = pausing(5) | {"name": "other", "image": "other:2", "args": ["-v"], "env": [{"name": "A", "value": "b"}]}
    same = pausing(5) | {"name": "web"}
    cases = cases_of([*sound(container=same), *sound("other", "elsewhere", container=other | REQUESTING)])
    (chosen,) = planning.one_of_each(list(cases.values()))
    assert (chosen, chosen.equals) == (cases["other"], [cases["web"]])


def pausing_by_a_variable(name, seconds):
    hook = {"preStop": {"exec": {"command": ["sh", "-c", "sleep $PAUSE"]}}}
    return sound(name, container={"lifecycle": hook, "env": [{"name": "PAUSE", "value": seconds}]})


def stateful(name, image):
    return sound(name, kind="StatefulSet", replicas=3, container={"image": image})[:2]


def restricted(ns):
    namespace = made("v1", "Namespace", ns)
    namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
    return namespace


def calling(name):
    return sound(name, container={"image": BUILT_IN, "command": ["sh", "-c", "wget $HOSTNAME"]})


@pytest.mark.parametrize(
    ("incident", "items"),
    [
        ("rollout", [*pausing_by_a_variable("a", "5"), *pausing_by_a_variable("b", "0")]),
        ("node-drain", [*stateful("a", "etcd:3"), *stateful("b", "nginx:1")]),
        ("rollout", [workload("a", container=REQUESTING), workload("b", "roomy", container=REQUESTING), QUOTA]),
        ("rollout", [workload("a"), workload("b", "strict"), restricted("strict")]),
        ("rollout", [workload("a"), workload("b" * 60)]),
        ("rollout", [workload("a", labels={"team": "x"}), workload("b", labels={"team": "not valid"})]),
        ("rollout", [workload("a"), workload("b", selector={"matchLabels": {"app": "a"}})]),
        ("rollout", [*calling("a"), *calling("b")]),
        ("webhook-outage", [workload("a"), workload("b"), webhook("policy")]),
        (
            "slow-volume",
            [workload("a", pod=mounting("a")), claim("a"), workload("b", pod=mounting("b")), claim("b", mode="X")],
        ),
        ("node-drain", [workload("a"), workload("b"), budget("all", selector={}, maxUnavailable=1)]),
    ],
)
def test_workloads_that_only_look_equal_are_each_replayed(incident, items):
    chosen = planning.one_of_each(list(dict.fromkeys(cases_of(items, incident).values())))
    assert sum(len(case.judged) for case in chosen) == 2


def test_a_key_follows_its_workload_and_neighbours_and_no_other():
    key, shared = key_of([*sound(), *sound("other")]), budget("all", selector={}, maxUnavailable=1)
    unrelated = [workload("other", replicas=5), budget("other", minAvailable=1), made("v1", "Secret", "any", "shop")]
    assert key_of([*sound(), *unrelated]) == key
    assert key_of(sound(container=pausing(5) | {"image": f"{IMAGE}:2"})) != key
    assert key_of(sound(), "node-drain") != key
    assert key_of(sound(), "rollout", replace(STAND_INS, kubernetes="1.30")) != key
    assert key_of(sound(), "rollout", replace(STAND_INS, containerd="1.6")) != key
    assert len({key_of([workload(), workload("other", replicas=count), shared]) for count in (1, 2)}) == 2
    hungry = [[workload(container=REQUESTING), workload("other", container=REQUESTING, replicas=n)] for n in (1, 4)]
    assert len({key_of([*items, QUOTA]) for items in hungry}) == 2
    hooks = [webhook("policy", failurePolicy=policy) for policy in ("Fail", "Ignore")]
    assert len({key_of([workload(), hook], "webhook-outage") for hook in hooks}) == 2


def test_a_job_is_replayed_with_the_workload_that_it_must_run_beside():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    cases = cases_of([workload(), workload("once", kind="Job", pod={"affinity": {"podAffinity": {REQUIRED: [term]}}})])
    assert cases["once"] is cases["web"]


def test_on_real_images_a_key_follows_every_object_and_the_images_content(tmp_path):
    (archive := tmp_path / "images.tar").write_text("one")
    loaded = "rollout", replace(STAND_INS, archives=(archive,))
    key = key_of(sound(), *loaded)
    assert key == key_of(sound(), *loaded) != key_of([*sound(), service("other", "elsewhere")], *loaded)
    assert not cases_of(sound(), *loaded)["web"].likeness
    archive.write_text("two")
    assert key_of(sound(), *loaded) != key
    pulled = "rollout", Options(images="pull")
    assert not key_of(sound(), *pulled)
    assert key_of(sound(container={"image": f"{IMAGE}@sha256:{'1' * 64}"}), *pulled)


def test_a_result_is_kept_until_a_replay_is_inconclusive(folder):
    kept, (case,) = cache.ProofCache(STAND_INS, fleet_of([])), cases_of(sound()).values()
    kept.put(case.key, {"web": proved("deviated")})
    ((_, proofs),) = planning.from_earlier_runs([case], kept)
    assert (proofs["web"].verdict, proofs["web"].evidence["reused"]) == ("deviated", True)
    kept.put(case.key, {"web": proved(), "neighbour": proved("inconclusive")})
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: "",
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text[:-9],
        lambda text: text.replace("deviated", "held"),
        lambda text: json.dumps(json.loads(text) | {"version": cache.VERSION + 1}),
    ],
)
def test_a_corrupt_entry_is_a_miss(folder, spoil):
    kept = cache.ProofCache(STAND_INS, fleet_of([]))
    kept.put("key", {"web": proved("deviated")})
    (entry,) = folder.iterdir()
    entry.write_text(spoil(entry.read_text()))
    assert kept.get("key") is None


def test_a_folder_that_cannot_be_used_is_a_miss(folder):
    folder.touch()
    (kept := cache.ProofCache(STAND_INS, fleet_of([]))).put("key", {"web": proved()})
    cache.remove_unused_entries()
    assert kept.get("key") is None


@pytest.mark.parametrize(("said", "is_kept"), [("in-a-secret", False), ("in-a-variable", False), ("postgres", True)])
def test_a_result_that_quotes_a_secret_is_not_kept(said, is_kept):
    data = {"password": base64.b64encode(b"in-a-secret").decode(), "user": base64.b64encode(b"postgres").decode()}
    server = workload("postgres", container={"env": [{"name": "DB_PASSWORD", "value": "in-a-variable"}]})
    kept = cache.ProofCache(STAND_INS, fleet_of([made("v1", "Secret", "login", "shop", data=data), server]))
    kept.put("key", {"web": proved(warnings=[f"Unhealthy: the probe printed {said}"])})
    assert bool(kept.get("key")) == is_kept


def after_a_replay(result, *, had_company=False):
    cases = cases_of([workload("a"), workload("b", container={"image": "other:2"})])
    ((job, own),) = planning.jobs_for(planning.one_of_each(list(cases.values())), "", is_alone=False).items()
    job.proofs, job.had_company = {"shop/deployment/a": result}, had_company
    results, again = planning.read_results(job, own)
    by_key = {key: one for proofs in results.values() for key, one in proofs.items()}
    return by_key, [case.judged[0].name for case in again]


def test_an_equal_workload_gets_the_result_and_is_told_whose_it_is():
    results, again = after_a_replay(proved("deviated", "pod/a-1 failed."))
    verdict, evidence, *_ = results["shop/deployment/b"]
    assert (verdict, evidence["replayed_on"], again) == ("deviated", "shop/deployment/a", [])
    assert evidence["cause"].startswith("pod/a-1 failed. That was seen on deployment/a in shop")
    assert "other:2" in evidence["rests_on"]
    assert "replayed_on" not in results["shop/deployment/a"].evidence


@pytest.mark.parametrize(
    ("met", "had_company", "repeated"), [("", False, ["b"]), ("", True, ["a", "b"]), ("It met it.", True, ["b"])]
)
def test_an_inconclusive_result_stands_for_no_other_and_is_repeated_if_it_shared_the_machine(
    met, had_company, repeated
):
    results, again = after_a_replay(proved("inconclusive", met=met), had_company=had_company)
    assert again == repeated
    assert list(results) == ([] if "a" in repeated else ["shop/deployment/a"])
