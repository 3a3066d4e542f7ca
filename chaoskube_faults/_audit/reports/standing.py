"""Says what a finding means for the gate. Each report turns that into its own level or colour."""

from typing import Literal

from chaoskube_faults._audit.findings import Audit, Finding, fails_gate, is_in_doubt, outcome_of

type Standing = Literal["fails", "in-doubt", "below-the-gate", "accepted", "holds"]


def standing_of(finding: Finding, audit: Audit) -> Standing:
    if fails_gate(finding, audit):
        return "fails"
    if is_in_doubt(finding):
        return "in-doubt"
    if (outcome := outcome_of(finding)) == "breaks":
        return "below-the-gate"
    return "accepted" if outcome == "accepted" else "holds"
