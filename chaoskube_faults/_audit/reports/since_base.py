"""The sentences that only an audit with `--base` has."""

from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.findings import Audit, Brief, Finding, outcome_of
from chaoskube_faults._inputs.phrases import counted, listed

_NAMED = 5
_SHORT_COMMIT = 8


def headline(audit: Audit) -> str:
    base, findings = audit["base"], audit["findings"]
    commit = base["commit"][:_SHORT_COMMIT]
    since = commit if base["ref"].startswith(commit) else f"{base['ref']} ({commit})"
    every: list[Finding | Brief] = [*findings, *base["mended"], *base["unchanged"]]
    if not (workloads := len(set(map(_name_of, every)))):
        return f"The change since {since} reaches no workload that was judged."
    changes = [finding.get("change") for finding in findings if outcome_of(finding) == "breaks"]
    parts = [
        f"{counted(count, 'finding')} {'is' if count == 1 else 'are'} {word}"
        for word in ("new", "worse")
        if (count := changes.count(word))
    ]
    accepted = sum(outcome_of(finding) == "accepted" for finding in findings)
    nothing = f"Nothing new breaks but {counted(accepted, 'accepted finding')}" if accepted else "Nothing new breaks"
    return f"The change since {since} reaches {counted(workloads, 'workload')}. {', and '.join(parts) or nothing}."


def sentences(audit: Audit) -> Iterator[str]:
    if base := audit.get("base"):
        worse = (one for one in audit["findings"] if one.get("worse_because") and outcome_of(one) == "breaks")
        if told := [f"{_name_of(one)} under {one['incident']} ({one['worse_because']})" for one in worse]:
            yield f"Worse than before: {listed(told, _NAMED)}."
        if base["mended"]:
            yield f"It mends {_listed(base['mended'])}."
        if base["unchanged"]:
            yield f"These broke before it, and do not count: {_listed(base['unchanged'])}."


def _listed(briefs: Sequence[Brief]) -> str:
    return listed([f"{_name_of(one)} under {one['incident']} ({', '.join(one['causes'])})" for one in briefs], _NAMED)


def _name_of(about: Finding | Brief) -> str:
    name = f"{about['namespace']}/{about['workload']}"
    return f"{name} in {environment}" if (environment := about.get("environment")) else name
