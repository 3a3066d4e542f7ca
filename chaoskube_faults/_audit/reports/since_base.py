"""The sentences that only an audit with `--base` has."""

from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.findings import Audit, Brief, Finding, outcome_of
from chaoskube_faults._inputs.phrases import counted, listed

from .incidents import during

_NAMED = 5
_SHORT_COMMIT = 8


def headline(audit: Audit) -> str:
    base, findings = audit["base"], audit["findings"]
    commit = base["commit"][:_SHORT_COMMIT]
    since = commit if base["ref"].startswith(commit) else f"{base['ref']} ({commit})"
    every: list[Finding | Brief] = [*findings, *base["mended"], *base["unchanged"]]
    if not (workloads := len(set(map(_name_of, every)))):
        return f"The change since {since} affects none of the workloads that the audit can check."
    changes = [str(finding.get("change")) for finding in findings if outcome_of(finding) == "breaks"]
    parts = [
        f"{counted(count, 'finding')} {'is' if count == 1 else 'are'} {words}"
        for word, words in (("new", "new"), ("worse", "worse than before"))
        if (count := changes.count(word))
    ]
    accepted = sum(outcome_of(finding) == "accepted" for finding in findings)
    known = f", apart from {counted(accepted, 'finding')} that you have accepted" if accepted else ""
    outcome = ", and ".join(parts) or f"Nothing new breaks{known}"
    return f"The change since {since} affects {counted(workloads, 'workload')}. {outcome}."


def sentences(audit: Audit) -> Iterator[str]:
    if base := audit.get("base"):
        worse = (one for one in audit["findings"] if one.get("worse_because") and outcome_of(one) == "breaks")
        if told := [f"{_name_of(one)} {during([one['incident']])} ({one['worse_because']})" for one in worse]:
            yield f"The change makes these findings worse: {listed(told, _NAMED)}."
        if base["mended"]:
            yield f"The change fixes these earlier findings: {_listed(base['mended'])}."
        if base["unchanged"]:
            old = _listed(base["unchanged"])
            yield f"These findings were there before the change, so they do not fail the audit: {old}."


def _listed(briefs: Sequence[Brief]) -> str:
    return listed(
        [f"{_name_of(one)} {during([one['incident']])} ({', '.join(one['causes'])})" for one in briefs], _NAMED
    )


def _name_of(about: Finding | Brief) -> str:
    name = f"{about['namespace']}/{about['workload']}"
    return f"{name} in {environment}" if (environment := about.get("environment")) else name
