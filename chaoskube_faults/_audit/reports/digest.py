"""Shortens an audit for the terminal and the pull-request summary. What is alike is told once, and no cause is lost."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from chaoskube_faults._audit.findings import (
    Audit,
    Finding,
    NotJudged,
    breaks,
    disagrees,
    environment_of,
    full_name_of,
    name_of,
    not_judged_in,
    outcome_of,
    workload_of,
)
from chaoskube_faults._audit.fleet import SKIPPED
from chaoskube_faults._inputs.phrases import counted, listed

from .grid import grid_of, name_for, shared_names, with_shared_rows
from .wording import how_it_was_tried, place_of, sentences, unaccepted_first, why_not_judged, word_for

_EXPLAINED, _NAMED, _PROVED, _NAMED_ENVIRONMENTS, _NAMED_PLACES, _NAMED_SKIPPED = 12, 12, 3, 4, 3, 3


class Explanation(NamedTuple):
    title: str
    breaks: bool
    lines: list[tuple[str, str]]  # each a label and a text


class Omitted(NamedTuple):
    """All that was not judged for one reason."""

    names: str
    place: str  # empty if there are several, or if the name says it
    why: str
    is_accepted: bool
    entries: list[NotJudged]


class Digest:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        entries: list[Finding | NotJudged] = [*audit["findings"], *not_judged_in(audit)]
        self._shared_names = shared_names(audit)
        self._short_names = _short_names({environment for entry in entries if (environment := environment_of(entry))})
        whole = grid_of(audit)
        self.grid = with_shared_rows(whole, self._shared_names)
        self._explained: list[list[Finding]] = []
        self._others: list[Finding] = []
        told: set[str] = set()
        for findings in _alike(row.cells.values() for row in whole.rows):
            causes = {cause for finding in findings for cause in _causes_of(finding)}
            if len(self._explained) < _EXPLAINED or causes - told:
                self._explained.append(findings)
                told |= causes
            else:
                self._others += findings

    def explanations(self) -> list[Explanation]:
        """Explain the worst findings, and further ones until each cause has been explained. The worst comes first."""
        return list(map(self._explain, self._explained))

    def other_workloads(self) -> list[tuple[str, str]]:
        """Return each cause with the workloads that have it and that no explanation names."""
        having: dict[str, list[Finding]] = {}
        for finding in self._others:
            for cause in _causes_of(finding):
                having.setdefault(cause, []).append(finding)
        return [(cause, self._workloads(findings)) for cause, findings in having.items()]

    def not_judged(self) -> list[Omitted]:
        """Return what was not judged, by reason, starting with what keeps the audit from passing."""
        omitted = []
        for why, entries in _grouped(unaccepted_first(self._audit), why_not_judged).items():
            places = set(map(place_of, entries))
            place = places.pop() if len(places) == 1 and places != {entries[0]["name"]} else ""
            omitted.append(Omitted(self.omissions(entries), place, why, bool(entries[0]["accepted"]), entries))
        return omitted

    def notes(self, most: int) -> list[str]:
        """Return the first notes, and count the others. Those on skipped files come last, since there may be many."""
        skipped = [note for note in self._audit["notes"] if note.startswith(SKIPPED)]
        others = [note for note in self._audit["notes"] if not note.startswith(SKIPPED)]
        shown = [*others[:most], *skipped[:_NAMED_SKIPPED]]
        more = len(self._audit["notes"]) - len(shown)
        return [*shown, f"The reports and --json have {counted(more, 'more note')}."] if more else shown

    def environments(self, paths: Iterable[str]) -> str:
        return listed([self._short_names[path] for path in sorted(set(paths)) if path], _NAMED_ENVIRONMENTS)

    def omissions(self, entries: Sequence[NotJudged]) -> str:
        """Name each object or path once, with its environments."""
        return listed([self._placed(name, alike) for name, alike in _grouped(entries, name_of).items()], _NAMED)

    def _workloads(self, findings: Sequence[Finding]) -> str:
        """Name each workload once, with its environments."""
        return listed([self._placed(name_for(alike), alike) for alike in self._by_workload(findings)], _NAMED)

    def _by_workload(self, findings: Sequence[Finding]) -> list[list[Finding]]:
        return list(_grouped(findings, lambda finding: self._shared_names[workload_of(finding)]).values())

    def _placed(self, name: str, entries: Sequence[Finding | NotJudged]) -> str:
        inside = self.environments(map(environment_of, entries))
        return f"{name} (in {inside})" if inside else name

    def _explain(self, findings: list[Finding]) -> Explanation:
        first, (own, *others) = findings[0], self._by_workload(findings)
        folded = [finding for finding in own if environment_of(finding) == environment_of(first)]
        proofs = [alike[0] for alike in _grouped(findings, workload_of).values()][1:]
        lines = [
            ("In", listed(list(dict.fromkeys(filter(None, map(environment_of, own)))), _NAMED)),
            *sentences(*folded),
            ("The same cause and remedy", self._workloads([finding for alike in others for finding in alike])),
            *(
                (f"{how_it_was_tried(finding)} for {full_name_of(finding)}", evidence["cause"])
                for finding in proofs[:_PROVED]
                if (evidence := finding["evidence"])
            ),
            ("Written in", listed(list(dict.fromkeys(filter(None, map(place_of, own)))), _NAMED_PLACES)),
        ]
        title = f"{name_for(own)} {word_for(first)} under {', '.join(finding['incident'] for finding in folded)}"
        return Explanation(title, breaks(first), [(label, text) for label, text in lines if text])


def _grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _short_names(environments: set[str]) -> dict[str, str]:
    """Call each environment by the last part of its path, unless another ends alike."""
    endings = {path: PurePath(path).name or path for path in environments}
    uses = Counter(endings.values())
    return {path: ending if uses[ending] == 1 else path for path, ending in endings.items()}


def _alike(workloads: Iterable[Iterable[Finding]]) -> list[list[Finding]]:
    """Join a workload's findings that have one remedy, and then the workloads that have these for the same causes."""
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for own in workloads:
        to_tell = (found for found in own if outcome_of(found) in ("breaks", "inconclusive") or disagrees(found))
        for remedy, findings in _grouped(to_tell, _remedy_of).items():
            causes = ((finding["incident"], *_causes_of(finding)) for finding in findings)
            alike.setdefault((remedy, *causes), []).extend(findings)
    return list(alike.values())


def _remedy_of(finding: Finding) -> tuple[object, ...]:
    """A finding that is in doubt stands alone."""
    fix = finding["fix"]
    if finding["proved"] == "inconclusive" or disagrees(finding) or (fix and fix["doubt"]):
        return full_name_of(finding), finding["incident"]
    return (word_for(finding), fix["summary"], fix["verified"]) if fix else (word_for(finding), finding["advice"])


def _causes_of(finding: Finding) -> list[str]:
    """Where no rule explains a finding, as when only its proof fails, its verdict stands for the cause."""
    is_explained = finding.get("causes") and breaks(finding)
    return finding["causes"] if is_explained else [f"{word_for(finding)} under {finding['incident']}"]
