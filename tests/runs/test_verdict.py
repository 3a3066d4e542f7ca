import pytest

from chaoskube_faults._runs.verdicts.judging import judge
from support.journals import BROKEN, FAULT, MET, failed, journal

TOO_SOON = {"end": "2027-01-15T08:00:01+00:00"}
EARLY = FAULT | {"ended_early": True, "ended_because": "its proxy was killed"}


@pytest.mark.parametrize(
    ("parts", "facts", "verdict", "cause"),
    [
        ({}, {}, "held", "took effect 3 times"),
        ({"after": [BROKEN]}, {}, "deviated", "pod/a is not ready"),
        ({"during": [[MET], [BROKEN], [MET]]}, {}, "deviated", "pod/a is not ready"),
        ({"before": [BROKEN]}, {}, "inconclusive", "before any fault"),
        ({"after": []}, {}, "inconclusive", "Nothing was checked"),
        ({"after": [failed("probe")]}, {}, "inconclusive", "could not tell"),
        ({"run": [failed("action")]}, {}, "inconclusive", "failed: no luck"),
        ({"status": "interrupted"}, {}, "inconclusive", "interrupted"),
        ({}, {"faults": []}, "inconclusive", "No fault"),
        ({}, {"faults": [FAULT, FAULT | {"hits": 0}]}, "inconclusive", "never took effect"),
        ({"after": [BROKEN]}, {"faults": [FAULT | {"hits": 0}]}, "deviated", "so something else caused this"),
        ({"after": [BROKEN]}, {"faults": []}, "deviated", "pod/a is not ready"),
        ({}, {"faults": [], "disturbances": ["deployment/web lost 1 Ready pod"]}, "held", "while deployment/web lost"),
        ({}, {"faults": [EARLY]}, "inconclusive", "ended early: its proxy was killed"),
        ({"after": [], "run": [MET | TOO_SOON]}, {}, "inconclusive", "Nothing was checked"),
        ({"run": [BROKEN | TOO_SOON]}, {}, "inconclusive", "before any fault"),
        ({"after": [MET | {"start": "2027-01-15T08:00:55+00:00"}]}, {}, "held", "shows only recovery"),
        ({}, {"recovery": {"ok": False, "message": "pod/a is not ready"}}, "deviated", "did not recover"),
        ({}, {"refusal": "no"}, "refused", "no"),
        ({"after": [BROKEN]}, {"residue": ["a is left"]}, "unclean", "a is left"),
        ({"rollbacks": [failed("action")]}, {}, "unclean", "undo by hand what it should have undone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(parts, facts, verdict, cause):
    result = judge(journal(**parts), **{"faults": [FAULT], "residue": []} | facts)
    assert result["verdict"] == verdict
    assert result["exit_code"] == ["held", "deviated", "refused", "inconclusive", "unclean"].index(verdict)
    assert cause in result["cause"]
