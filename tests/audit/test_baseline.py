"""A baseline accepts only what it names, for as long as it says, and an update loses nothing that people wrote."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from support.audits import audit, command
from support.commands import ROOT
from support.fleets import budget, made, saved_fleet, service, sound, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
KNOWN = ("--baseline", "known.yaml", "--incident", "node-drain")
UPDATE = (*KNOWN, "--update-baseline")
ALONE = [workload(), service()]
BLOCKING = [*ALONE, budget(maxUnavailable=0)]
ENTRY = {"namespace": "shop", "workload": "deployment/web", "incident": "node-drain", "reason": "A gap is fine."}


def known(*entries, **others):
    Path("known.yaml").write_text(yaml.safe_dump({"version": 2, "accepted": list(entries), **others}))


def entries():
    return yaml.safe_load(Path("known.yaml").read_text())["accepted"] or []


def test_a_new_cause_is_a_new_finding():
    sample = ("--baseline", ROOT / "tests/formats/v2/baseline.yaml", "--incident", "node-drain")
    audit(ALONE, *sample, expect=0)
    assert "does not list: shop/deployment/web under node-drain (budget-" in audit(BLOCKING, *sample)


def test_version_1_accepts_any_cause_until_it_is_updated():
    known(ENTRY, version=1)
    audit(BLOCKING, *KNOWN, expect=0)
    audit(ALONE, *UPDATE, expect=0)
    assert entries() == [ENTRY | {"causes": ["one-replica"]}]
    audit(BLOCKING, *KNOWN, expect=1)


def test_a_new_cause_does_not_come_under_an_old_reason():
    known(old := ENTRY | {"causes": ["one-replica"]})
    audit(BLOCKING, *UPDATE, expect=0)
    kept, added = entries()
    assert (kept, "one-replica" in added["causes"], added["reason"] == old["reason"]) == (old, False, False)


def test_an_entry_holds_through_its_last_day_and_no_update_renews_it():
    today = datetime.now(UTC).date()
    known(ENTRY | {"until": today})
    audit(ALONE, *KNOWN, expect=0)
    known(ENTRY | {"until": today - timedelta(1)})
    assert "have expired" in audit(ALONE, *UPDATE, expect=1)
    assert [entry["until"] for entry in entries()] == [today - timedelta(1)]
    known(not_judged=[{"namespace": "shop", "name": "prometheus/watch", "reason": "Soon.", "until": "2020-01-01"}])
    audit([*sound(), made("monitoring.coreos.com/v1", "Prometheus", "watch", "shop")], *UPDATE, expect=3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"until": "03/04/2030"}, "year-month-day"), ({"until": 2030}, "year-month-day"), ({"causes": []}, "causes")],
)
def test_an_unclear_entry_is_refused(fields, message):
    known(ENTRY | fields)
    assert message in audit(ALONE, *KNOWN, expect=2)


def test_a_newer_version_is_refused_as_such():
    known(version=3)
    assert "needs a newer" in audit(ALONE, *KNOWN, expect=2)


def test_entries_that_match_nothing_are_listed_but_not_those_of_other_incidents():
    others = [ENTRY | {"workload": "deployment/gone"}, ENTRY | {"incident": "rollout"}]
    known(ENTRY, *others, not_judged=[{"name": "notes.yaml", "reason": "Not deployed."}])
    (note,) = json.loads(audit(sound(), *KNOWN, "--json", expect=0))["notes"]
    assert note.endswith(
        "shop/deployment/web under node-drain, shop/deployment/gone under node-drain, notes.yaml. Remove them, or "
        "use --update-baseline."
    )


def test_an_update_keeps_what_this_audit_cannot_tell_about():
    Path("staging").mkdir()
    kept = [ENTRY | {"incident": "rollout"}, ENTRY | {"causes": ["seen-in-replay"]}, ENTRY | {"environment": "staging"}]
    known(*kept, ENTRY | {"environment": "removed"}, ENTRY)
    assert "whose reason was: A gap is fine." in audit(sound(), *UPDATE, expect=0)
    assert entries() == kept
    known(hidden := ENTRY | {"workload": "deployment/of-the-operator"})
    audit([*sound(), made("monitoring.coreos.com/v1", "Prometheus", "watch", "shop")], *UPDATE, expect=0)
    assert entries() == [hidden]


WRITTEN = """\
# Reviewed each quarter.
version: 1
accepted:
  - workload: deployment/gone
    incident: node-drain
    reason: &why "Agreed: a gap is fine."

  # The till closes at night.
  - namespace: shop
    workload: deploy/web  # ask Kim
    incident: node-drain
    reason: *why
  - {namespace: shop, workload: deployment/cart, incident: node-drain, reason: Für später.}  # for now

# Nothing so far.
not_judged: []
"""
UPDATED = """\
# Reviewed each quarter.
version: 2
accepted:

  # The till closes at night.
  - namespace: shop
    workload: deploy/web  # ask Kim
    incident: node-drain
    causes: [one-replica]
    reason: &why "Agreed: a gap is fine."
  - {namespace: shop, workload: deployment/cart, incident: node-drain, causes: [one-replica], reason: Für später.} # for now
  - namespace: shop
    workload: deployment/new
    incident: node-drain
    causes: [one-replica]
    reason: This finding was there when the baseline was updated.

# Nothing so far.
not_judged: []
"""  # noqa: E501


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\n", "utf-16")])
def test_an_update_keeps_reasons_comments_and_layout(newline, encoding):
    Path("real.yaml").write_text(WRITTEN, encoding, newline=newline)
    Path("known.yaml").symlink_to("real.yaml")
    for _ in range(2):
        audit([workload(), workload("cart"), workload("new")], *UPDATE, expect=0)
        assert Path("real.yaml").read_bytes() == UPDATED.replace("\n", newline).encode()


@pytest.mark.parametrize("text", [None, "accepted:\n", ("not_judged: []"), '{"accepted": [%s]}' % json.dumps(ENTRY)])  # noqa: UP031
@pytest.mark.parametrize("name", ["known.yaml", "known.json"])
def test_an_update_writes_any_form_of_file_so_that_the_audit_passes(name, text):
    if text:
        Path(name).write_text(json.dumps(yaml.safe_load(text)) if name.endswith(".json") else text)
    fleet = saved_fleet(Path(), [*ALONE, made("monitoring.coreos.com/v1", "Prometheus", "watch", "shop")])
    command("audit", fleet, "--baseline", name, "--update-baseline", expect=0)
    assert "match nothing" not in command("audit", fleet, "--baseline", name, expect=0)


def test_an_update_needs_a_file_and_a_whole_audit():
    assert "--baseline FILE" in audit(ALONE, "--update-baseline", expect=2)
    assert "--shard" in audit(ALONE, *UPDATE, "--shard", "1/2", expect=2)
    assert not Path("known.yaml").exists()
