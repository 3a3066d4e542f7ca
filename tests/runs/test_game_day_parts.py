"""The pure parts of a game day: typed arguments, completion, the screen, edits and acts."""

import io
import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from rich.console import Console

from chaoskube_faults._cli.arguments.pairs import parse_pairs
from chaoskube_faults._cli.output.screen import InForce, Screen
from chaoskube_faults._runs.game_days import edits
from chaoskube_faults._runs.game_days.debrief import debrief_of
from chaoskube_faults._runs.game_days.inject_experiment import FAULTS, requests_check
from chaoskube_faults._runs.observers.overview import Endpoints, WarningEvent
from chaoskube_faults._runs.reports.debriefing import acts_told
from chaoskube_shared.record import RequestCounts
from support.commands import cli, experiment, saved, shell


def test_pairs_are_read_as_people_type_them():
    typed = ["label-selector=", "app=web", "delay=", "2s", "ns=", "jitter=1"]
    known = ("label_selector", "delay", "ns", "jitter")
    assert parse_pairs(typed, known) == {"label_selector": "app=web", "delay": "2s", "ns": "", "jitter": "1"}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("inject throttle_regsitry", "did you mean throttle_registry"),
        ("inject delay_endpoints ns=a service=b delay=banana", "delay='banana'"),
        ("inject delay_endpoints ns=a ns=b", "ns is given twice"),
        ("adjust delay_endpoints 5s", "is not KEY=VALUE"),
        ("note", "Give a text"),
    ],
)
def test_bad_input_is_refused_before_a_cluster_is_looked_for(typed, message):
    assert message in cli(*typed.split(), expect=2)


def test_dry_in_a_file_is_refused_since_chaos_toolkit_would_act(tmp_path):
    path = saved(tmp_path, experiment(shell("touch acted"), hypothesis=[], dry="activities"))
    assert "chaos run --dry" in cli("run", path, cwd=tmp_path, expect=2)
    assert not (tmp_path / "acted").exists()


def test_help_lists_every_fault_with_its_arguments():
    shown = cli("inject", "--help")
    for name, fault in FAULTS.items():
        told = shown.partition(f"\n  {name} ")[2].partition("\n\n")[0]
        assert all(key in told for key in fault.model.model_fields if key != "allow"), name
    assert "`reconnect` names callers" in " ".join(shown.split())


@pytest.mark.parametrize(
    ("fault", "ns", "service", "connections"),
    [
        ("fail_service", "shop", "web", "fresh"),
        ("delay_service", "shop", "svc/web", "fresh"),
        ("fail_service", "shop", "redis", None),
        ("fail_service", "other", "web", None),
        ("delay_endpoints", "shop", "web", None),
    ],
)
def test_injects_own_requests_do_not_escape_a_fault_on_their_service(fault, ns, service, connections):
    check = requests_check("shop", "web", FAULTS[fault], {"ns": ns, "service": service})
    assert check["provider"]["arguments"].get("connections") == connections


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("inject thr", ["throttle_registry"]),
        ("inject delay_endpoints delay = 2s d", ["duration="]),
        ("inject fail_registry failure = rate", ["rate-limited"]),
        ("inject fail_registry failure=rate", ["failure=rate-limited"]),
    ],
)
def test_the_shell_completes(words, offered):
    asked = {"COMP_WORDS": f"chaoskube-faults {words}", "COMP_CWORD": str(len(words.split()))}
    answer = cli(env=asked | {"_CHAOSKUBE_FAULTS_COMPLETE": "bash_complete"})
    assert [line.partition(",")[2] for line in answer.split()] == offered


def drawn(services, faults, **fields):
    secret = "injected by chaoskube-faults " * 9
    warnings = [WarningEvent(time.time(), f"pod/{name}", "Failed", secret) for name in ("canary-1", *"abcdefg")]
    overview = SimpleNamespace(
        namespaces=["shop"],
        error=None,
        latest_warnings=warnings,
        counts=lambda kind: Counter(Ready=3),
        services=lambda: {("shop", f"s{n}" * 9): Endpoints(int(n != services - 1), 1) for n in range(services)},
    )
    story = {"act": "act " * 40, "step": "step " * 40, "upcoming": "next", "footer": ["", "keys", "keys"]}
    served = [RequestCounts(ns="shop", service="web", requests=100, failed=7, commonest_failure="5xx")]
    screen = Screen(overview=overview, served=served, faults=[InForce(secret, 1, 60)] * faults, **story | fields)
    (console := Console(file=io.StringIO(), width=80, height=24)).print(screen.draw(24))
    return console.file.getvalue()


def test_the_screen_fits_80_by_24_and_keeps_the_worst_service_in_sight():
    chance = random.Random(17)
    for _ in range(40):
        shown = drawn(chance.randint(1, 40), chance.randint(0, 20))
        assert (len(shown.splitlines()) <= 24, "DOWN" in shown) == (True, True), shown
        assert "7 of 100 failed (HTTP 5xx)" in shown


def test_players_see_symptoms_and_no_word_of_the_faults():
    shown = drawn(2, 2, for_players=True)
    assert "pod/g: Failed" in shown
    assert [word for word in ("ault", "canary", "act", "step", "next") if word in shown] == []


def deployment(manager, at, **spec):
    fields = [{"manager": "helm", "time": "0", "fieldsV1": {}}, {"manager": manager, "time": at, "fieldsV1": {}}]
    return edits.essence_of({"kind": "Deployment", "metadata": {"managedFields": fields}, "spec": spec})


def test_an_edit_names_its_writer_and_its_fields_and_quotes_no_free_text():
    before = deployment("kubectl", "1", replicas=1, containers=[{"image": "a:1", "env": [{"value": "hunter2"}]}])
    after = deployment("kubectl", "2", replicas=2, containers=[{"image": "a:2", "env": [{"value": "hunter3"}]}])
    told = "spec.containers[0].env[0].value, spec.containers[0].image a:1 → a:2, spec.replicas 1 → 2"
    assert (edits.writer_of(before, after), edits.told(before, after)) == ("kubectl", told)


def test_an_act_counts_from_its_first_fault_and_owns_the_outages_that_began_in_it():
    def entry(at, kind, text="", **fields):
        return {"at": at, "kind": kind, "text": text, **fields}

    entries = [entry(10, "act", "One"), entry(100, "act", "Two"), entry(200, "act", "Three")]
    entries += [entry(at, "note", mark=mark) for at, mark in [(30, "noticed"), (40, "noticed"), (150, "diagnosed")]]
    faults = [{"summary": "a", "began": 20, "ended": None}, {"summary": "b", "began": 205, "ended": None}]
    result = {"started": 0, "ended": 310, "faults": faults, "availability": [{"outages": [(25, 120), (210, 300)]}]}

    acts = debrief_of(result, entries, [], observed_until=300)["acts"]

    times = [(act["began"], act["noticed"], act["diagnosed"], act["recovered"], act["had_outage"]) for act in acts]
    assert times == [(20, 10, None, 100, True), (100, None, 50, None, False), (205, None, None, None, True)]
    assert [act["name"] for act in debrief_of(result, [], [], 300)["acts"]] == ["a", "b"]


def test_an_act_owns_an_outage_that_began_just_before_its_fault_was_confirmed():
    fault = {"summary": "a", "began": 20, "ended": None}
    result = {"started": 0, "ended": 60, "faults": [fault], "steps": [{"name": "a", "at": 14}]}
    result["availability"] = [{"outages": [(5, 6), (19.98, 50)]}]
    (act,) = debrief_of(result, [], [], observed_until=60)["acts"]
    assert (act["had_outage"], act["recovered"]) == (True, 30)


@pytest.mark.parametrize(
    ("until", "because", "told"),
    [
        (58.03, "the facilitator lifted it", "38s, but only once the facilitator had ended the fault"),
        (57.98, "the facilitator lifted it", "38s, but only once the facilitator had ended the fault"),
        (62, "its duration ran out", "42s, once the fault had ended (its duration ran out)"),
        (53, "the facilitator lifted it", "33s"),
    ],
)
def test_a_fix_gets_no_credit_for_a_recovery_that_came_with_the_end_of_the_fault(until, because, told):
    fault = {"summary": "a", "began": 20, "ended": 58, "ended_because": because}
    result = {"started": 0, "ended": 70, "faults": [fault], "availability": [{"outages": [(20, until)]}]}
    result["debrief"] = debrief_of(result, [{"at": 52, "kind": "note", "text": "", "mark": "fixed"}], [], 70)
    (line,) = acts_told(result)
    assert line.endswith(f"a: marked as fixed after 32s, recovered after {told}")
