"""Merges stored audits into one. The result does not depend on the order in which they are given."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from pydantic import TypeAdapter, ValidationError

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.toolkit import Document

from . import shards
from .findings import (
    OUTCOMES,
    SEVERITIES,
    VERSIONS,
    Audit,
    Finding,
    NotJudged,
    environment_of,
    full_name_of,
    not_judged_in,
    outcome_of,
    rank_of,
    workload_of,
)


def checked(path: Path, content: Document) -> Audit:
    """Return the content of an audit.json, or refuse it."""
    if content.get("version") not in VERSIONS and "findings" in content:
        raise Refused(f"{path} has audit format {content.get('version')}, which needs a newer chaoskube-faults.")
    try:
        TypeAdapter(Audit).validate_python(content)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise Refused(
            f"{path} is not a valid audit.json: {field} is missing or wrong. Give only audit.json files, or only "
            "journals of experiments."
        ) from None
    return cast(Audit, content)


def merged(audits: Sequence[Audit]) -> Audit:
    if missing := shards.missing_from(audits):
        raise Refused(
            f"The audit.json of --shard {listed(missing, 5)} is missing, so its workloads would not be checked. "
            "Each shard must come from the same manifests and options."
        )
    audits = sorted(audits, key=lambda audit: (audit["shard"], json.dumps(audit, sort_keys=True)))
    rivals: dict[tuple[str, str, str], list[Finding]] = {}
    for audit in audits:
        for finding in audit["findings"]:
            rivals.setdefault((*workload_of(finding), finding["incident"]), []).append(finding)
    standing = {key: _not_superseded(findings) for key, findings in rivals.items()}
    notes = list(dict.fromkeys(note for audit in audits for note in audit["notes"]))
    if disputed := sorted(
        {full_name_of(found[0]) for found in standing.values() if len(set(map(outcome_of, found))) > 1}
    ):
        notes.append(f"The audits disagree about {listed(disputed, 5)}, so the worst finding counts.")
    worst = (min(findings, key=_badness) for findings in standing.values())
    whole = Audit(
        version=max(audit["version"] for audit in audits),
        findings=sorted(worst, key=workload_of),
        interrupted=any(audit["interrupted"] for audit in audits),
        notes=notes,
        shard=(1, 1),
    )
    if any("not_judged" in audit for audit in audits):
        whole["not_judged"] = _all_not_judged(audits)
    if bases := [audit["base"] for audit in audits if "base" in audit]:
        if len(bases) < len(audits) or len({base["commit"] for base in bases}) > 1:
            raise Refused(
                "These audits cannot be merged, since they were not all made with the same --base. Run each shard "
                "again with the same one."
            )
        whole["base"] = bases[0].copy()
        for key in ("mended", "unchanged"):
            whole["base"][key] = list({repr(one): one for base in bases for one in base[key]}.values())
    if gates := [audit["fail_on"] for audit in audits if "fail_on" in audit]:
        whole["fail_on"] = max(gates, key=SEVERITIES.index)  # the strictest
    return whole


def _badness(finding: Finding) -> tuple[int, int]:
    return OUTCOMES.index(outcome_of(finding)), rank_of(finding)


def _not_superseded(findings: list[Finding]) -> list[Finding]:
    """A conclusive proof replaces the prediction that it tested, but not one that was made from other manifests."""

    def prediction(finding: Finding) -> tuple[object, ...]:
        return finding["file"], finding["predicted"], finding["reason"], finding["accepted"]

    proofs = [finding for finding in findings if finding["proved"] in ("held", "deviated")]
    tested = set(map(prediction, proofs))
    return proofs + [finding for finding in findings if prediction(finding) not in tested]


def _all_not_judged(audits: Sequence[Audit]) -> list[NotJudged]:
    """Each shard lists them all. An entry stays accepted only if every audit that has it accepts it."""
    entries: dict[tuple[object, ...], NotJudged] = {}
    for entry in (entry for audit in audits for entry in not_judged_in(audit)):
        key = environment_of(entry), entry["namespace"], entry["name"], entry["file"], entry["line"], entry["reason"]
        if key not in entries or not entry["accepted"]:
            entries[key] = entry
    return list(entries.values())
