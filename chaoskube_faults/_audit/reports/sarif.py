"""An audit as SARIF 2.1.0, within the rules of GitHub's code scanning.

What holds or is accepted is left out: GitHub ignores `suppressions`, and would open an alert for it.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from chaoskube_faults._audit.acceptance import ANNOTATION
from chaoskube_faults._audit.findings import (
    NOT_JUDGED,
    Audit,
    Finding,
    NotJudged,
    environment_of,
    full_name_of,
    has_shown_nothing,
    unaccepted_in,
)
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._inputs.printing import one_line
from chaoskube_faults._kube import Json

from .incidents import during
from .locations import Checkout
from .standing import standing_of
from .wording import explanation, place_of, why_not_judged

_MOST_RESULTS = 25_000  # GitHub rejects a run with more
_NOT_JUDGED_MEANS = "This object or file may run pods, but the audit could not tell whether they survive an incident."
_HELP = (
    "The alert's message says what goes wrong and what to change. To accept the risk instead, list the finding in the "
    "audit's --baseline file, or annotate the object with {annotation}: YOUR REASON."
)
_LEVELS = {"fails": "error", "in-doubt": "warning", "below-the-gate": "note"}


def sarif_of(audit: Audit) -> str:
    descriptions = {name: incident.description for name, incident in AUDITED.items()} | {NOT_JUDGED: _NOT_JUDGED_MEANS}
    rules = [
        {
            "id": name,
            "shortDescription": {"text": _title_of(name)},
            "fullDescription": {"text": text},
            "help": {"text": _HELP.format(annotation=ANNOTATION + name)},
        }
        for name, text in descriptions.items()
    ]
    run = {
        "tool": {"driver": {"name": "chaoskube-faults", "rules": rules}},
        "results": list(islice(_results(audit, Checkout()), _MOST_RESULTS)),
        "invocations": [{"executionSuccessful": not (has_shown_nothing(audit) or audit["interrupted"])}],
    }
    return (
        json.dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
        + "\n"
    )


def _title_of(rule: str) -> str:
    return "The audit could not judge an object." if rule == NOT_JUDGED else f"A workload breaks {during([rule])}."


def _results(audit: Audit, repository: Checkout) -> Iterator[Json]:
    """Yield the errors first, so that the limit cuts off notes and warnings."""
    workloads = {(finding["file"], finding["line"], full_name_of(finding)) for finding in audit["findings"]}
    shared = {place for place, count in Counter(one[:2] for one in workloads).items() if count > 1}

    def of_findings(level: str) -> Iterator[Json]:
        for finding in audit["findings"]:
            if _LEVELS.get(standing_of(finding, audit)) == level:
                yield _result(finding, finding["incident"], level, explanation(finding), repository, shared)

    yield from of_findings("error")
    yield from of_findings("warning")
    for entry in unaccepted_in(audit):
        yield _result(entry, NOT_JUDGED, "warning", f"could not be judged. {why_not_judged(entry)}", repository, shared)
    yield from of_findings("note")


def _result(
    about: Finding | NotJudged, rule: str, level: str, text: str, repository: Checkout, shared: set[tuple[Any, ...]]
) -> Json:
    uri, line = repository.locate(about["file"], about["line"])
    fingerprints = {"finding/v1": f"{(name := one_line(full_name_of(about)))} {rule}"}
    # GitHub tells alerts apart by their line's text, which a release's workloads share, as do templates.
    if not line or environment_of(about) or (about["file"], line) in shared or "/templates/" in f"/{uri}":
        fingerprints["primaryLocationLineHash"] = f"{hashlib.sha256(f'{name} {rule}'.encode()).hexdigest()[:16]}:1"
    origin = f" (defined in {place_of(about)})" if about["file"] and not line else ""
    location = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}},
        "logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}],
    }
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": _as_message(f"{name}{origin} {text}")},
        "locations": [location],
        "partialFingerprints": fingerprints,
    }


def _as_message(text: str) -> str:
    """In a message, a bracket would begin a link and a brace a placeholder."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", one_line(text)).replace("{", "{{").replace("}", "}}")
