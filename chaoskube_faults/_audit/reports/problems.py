"""The cards that open the audit's HTML page: for each cause, what breaks, who notices and what to do."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from chaoskube_faults._audit import causes
from chaoskube_faults._audit.findings import Audit, Finding, Fix, outcome_of, workload_of

from .incidents import during
from .labels import Label, state_of
from .tasks import Task, grouped, tasks_of


class Case(NamedTuple):
    """How one workload suffers from a cause, under the incidents in which that is equally severe."""

    state: str
    first: Finding
    labels: list[Label]  # one for each incident
    rests_on_program: bool
    reasons: list[str]
    replays: list[str]  # what each one saw
    audience: list[str]  # sentences on who notices
    affects: list[str]
    fixes: list[tuple[Label, Fix]]
    advice: list[str]


class Problem(NamedTuple):
    title: str
    causes: list[str]
    cases: list[Case]  # the worst first


def problems_of(audit: Audit, labels: Mapping[tuple[str, str], Mapping[str, Label]]) -> Iterator[Problem]:
    """Yield the worst first. Unlike the terminal, the page has room for those of low severity."""
    manual, with_low = causes.entries(), audit.copy()
    with_low["fail_on"] = "low"
    for task in tasks_of(with_low):
        to_fix = (finding for finding in task.findings if outcome_of(finding) != "holds")
        alike = grouped(to_fix, lambda one: (workload_of(one), state_of(one)))
        if cases := [_case_of(findings, labels[workload]) for (workload, _), findings in alike.items()]:
            yield Problem(_title_of(task, manual), [cause for cause in task.causes if cause in manual], cases)


def _title_of(task: Task, manual: Mapping[str, list[str]]) -> str:
    if described := [_first_sentence(manual[cause][0]) for cause in task.causes if cause in manual]:
        return " ".join(described)
    if outcome_of(task.findings[0]) == "inconclusive":
        return "A replay in the test cluster gave no clear result."
    return f"A workload breaks {during(_distinct(finding['incident'] for finding in task.findings))}."


def _first_sentence(paragraph: str) -> str:
    sentence, stop, _ = paragraph.replace("`", "").partition(". ")
    return sentence + stop.strip()


def _case_of(findings: list[Finding], by_incident: Mapping[str, Label]) -> Case:
    labels = [by_incident[one["incident"]] for one in findings]
    predicted = (one for one in findings if one["predicted"] == "breaks")
    fixes = {fix["summary"]: (by_incident[one["incident"]], fix) for one in reversed(findings) if (fix := one["fix"])}
    return Case(
        state=labels[0].state,
        first=findings[0],
        labels=labels,
        rests_on_program=all(label.cell != label.word for label in labels),
        reasons=_distinct(reason for one in predicted for reason in one.get("reasons") or [one["reason"]]),
        replays=_distinct(evidence["cause"] for one in findings if (evidence := one["evidence"])),
        audience=_distinct(one.get("severity_reason") for one in findings),
        affects=_distinct(name for one in findings for name in one.get("affects", ())),
        fixes=list(reversed(fixes.values())),
        advice=_distinct(one["advice"] for one in findings),
    )


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
