import json

import pytest

from chaoskube_faults._runs.redaction import HIDDEN, Redactor
from chaoskube_faults._runs.verdict import judge
from support.journals import BROKEN, FAULT, MET, failed, journal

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
