"""Each cause has an entry in the manual, which `explain` prints."""

import ast

from chaoskube_faults._audit import severity
from chaoskube_faults._audit.causes import entries
from chaoskube_faults._audit.proofs.proving import SEEN_IN_REPLAY
from chaoskube_faults._audit.proofs.upgrading import UPDATE_REFUSED
from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.prediction import id_of
from support.audits import command
from support.commands import ROOT

LABELS = ["Incidents", "Example", "Fix", "Accept the finding when"]
# Where each of these takes the id of a cause, if not by the keyword `name`.
POSITIONS = {"Deviated": 3, "Stall": 2, "Proof": 5}


def named_in_replays():
    for file in (ROOT / "chaoskube_faults/_incidents").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            if isinstance(call, ast.Call) and (position := POSITIONS.get(ast.unparse(call.func))):
                given = [*call.args[position:], *(one.value for one in call.keywords if one.arg == "name")]
                yield from (one.value for one in given if isinstance(one, ast.Constant))


def test_the_entries_are_those_of_the_rules_and_the_replays():
    of_rules = {id_of(rule) for prediction in PREDICTIONS.values() for rule in prediction.rules}
    assert entries().keys() == {*of_rules, *named_in_replays(), SEEN_IN_REPLAY, UPDATE_REFUSED}
    assert of_rules >= severity._BLOCK_DRAINS | severity._BLOCK_ADMISSION | severity._KEEP_A_LOST_POD_AWAY


def test_each_entry_has_all_its_parts():
    for name, paragraphs in entries().items():
        assert [paragraph.partition(":")[0] for paragraph in paragraphs[1:5]] == LABELS, name
        assert len(paragraphs[0].partition(". ")[0]) <= 100, name  # the list of causes and the report show it alone


def test_explain_prints_one_entry_as_plain_text():
    said = " ".join(command("explain", " Pull_Policy_Always", expect=0).split())
    assert "Fix: Set `imagePullPolicy: IfNotPresent`" in said
    assert "kube-score" in said
    assert "image volume" not in said
    assert "the annotation `chaoskube-faults/serves-after-sigterm`" in " ".join(
        command("explain", "no-pre-stop-pause", expect=0).split()
    )


def test_explain_lists_the_ids_and_names_the_nearest():
    assert all(name in command("explain", expect=0) for name in ("one-replica", "seen-in-replay"))
    assert "did you mean one-replica?" in command("explain", "one-replicas", expect=2)
    assert "without an id" in command("explain", "zzz", expect=2)
