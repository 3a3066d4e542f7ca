import json
import logging

import pytest

from chaoskube_faults._inputs.redaction import HIDDEN, Redactor
from chaoskube_faults._runs.verdict import judge
from support.commands import experiment
from support.journals import BROKEN, FAULT, MET, failed, journal

TOO_SOON = {"end": "2027-01-15T08:00:01+00:00"}
EARLY = FAULT | {"ended_early": True, "ended_because": "its proxy was killed"}


@pytest.mark.parametrize(
    ("parts", "facts", "verdict", "cause"),
    [
        ({}, {}, "held", "held through 3 hits"),
        ({"after": [BROKEN]}, {}, "deviated", "pod/a is not ready"),
        ({"during": [[MET], [BROKEN], [MET]]}, {}, "deviated", "pod/a is not ready"),
        ({"before": [BROKEN]}, {}, "inconclusive", "before any fault"),
        ({"after": []}, {}, "inconclusive", "Nothing was checked"),
        ({"after": [failed("probe")]}, {}, "inconclusive", "could not tell"),
        ({"run": [failed("action")]}, {}, "inconclusive", "failed: no luck"),
        ({"status": "interrupted"}, {}, "inconclusive", "interrupted"),
        ({}, {"faults": []}, "inconclusive", "No fault"),
        ({}, {"faults": [FAULT, FAULT | {"hits": 0}]}, "inconclusive", "hit nothing"),
        ({"after": [BROKEN]}, {"faults": [FAULT | {"hits": 0}]}, "inconclusive", "hit nothing"),
        ({}, {"faults": [EARLY]}, "inconclusive", "ended early: its proxy was killed"),
        ({"after": [], "run": [MET | TOO_SOON]}, {}, "inconclusive", "Nothing was checked"),
        ({"run": [BROKEN | TOO_SOON]}, {}, "inconclusive", "before any fault"),
        ({"after": [MET | {"start": "2027-01-15T08:00:55+00:00"}]}, {}, "held", "shows only recovery"),
        ({}, {"recovery": {"ok": False, "message": "pod/a is not ready"}}, "deviated", "did not recover"),
        ({}, {"refusal": "no"}, "refused", "no"),
        ({"after": [BROKEN]}, {"residue": ["a is left"]}, "unclean", "a is left"),
        ({"rollbacks": [failed("action")]}, {}, "unclean", "Undo its part by hand"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(parts, facts, verdict, cause):
    result = judge(journal(**parts), **{"faults": [FAULT], "residue": []} | facts)
    assert result["verdict"] == verdict
    assert result["exit_code"] == ["held", "deviated", "refused", "inconclusive", "unclean"].index(verdict)
    assert cause in result["cause"]


def test_secrets_go_wherever_they_appear():
    secrets = {"k8s": {"KUBERNETES_API_KEY": "open-sesame", "KUBERNETES_CONTEXT": "staging"}, "db": {"pin": 123456}}
    content = {
        "secrets": secrets,
        "output": ["staging said: open-sesame, 123456", "https://me:hunter2@example.test/"],
        "headers": {"Authorization": "Bearer abcdef"},
        "echo": "sent Bearer abcdef",
    }
    redacted = Redactor(secrets, content)(content)
    assert redacted["output"] == [f"staging said: {HIDDEN}, {HIDDEN}", f"https://me:{HIDDEN}@example.test/"]
    assert not any(secret in json.dumps(redacted) for secret in ("sesame", "abcdef", "123456"))


def test_no_part_of_a_secret_survives_in_a_message_that_is_cut_short():
    long, defaulted = "sesame" * 50, {"db_password": {"type": "env", "key": "X", "default": "hunter2"}}
    content = experiment(secrets={"shop": {"key": long}}, configuration=defaulted)
    outputs = [long, {"password": "sesame"}, "as hunter2"]
    result = judge(journal(after=[MET | {"output": output} for output in outputs], experiment=content), faults=[FAULT])
    assert [probe["message"].count(HIDDEN) for probe in result["probes"][1:]] == [1, 1, 1]


def test_a_logged_traceback_is_redacted():
    record = logging.makeLogRecord({"exc_info": (OSError, OSError("rejected open-sesame"), None)})
    Redactor({"shop": {"key": "open-sesame"}}).filter(record)
    assert logging.Formatter().format(record).strip() == f"OSError: rejected {HIDDEN}"
