"""The sentences about an audit that the terminal and every report share."""

from collections import Counter
from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.acceptance import ANNOTATION
from chaoskube_faults._audit.findings import (
    NOT_JUDGED,
    Audit,
    Finding,
    NotJudged,
    breaks,
    disagrees,
    environment_of,
    fail_on_of,
    fails_gate,
    has_shown_nothing,
    not_judged_in,
    outcome_of,
    unaccepted_in,
    workload_of,
)
from chaoskube_faults._audit.fixes import in_one_line
from chaoskube_faults._inputs.phrases import counted, listed

from . import since_base

_NAMED, _NAMED_CHANGES = 12, 4
_HOW_TO_ACCEPT = (
    "What was not judged keeps the audit from passing. To accept it, list it under not_judged in the --baseline file, "
    f"or annotate the object with {ANNOTATION}{NOT_JUDGED} and a reason."
)


def word_for(finding: Finding) -> str:
    """A star marks a proof that went against the prediction, and a question mark a prediction that stayed unproved."""
    outcome = outcome_of(finding)
    if outcome == "inconclusive":
        return "holds?"
    if finding["proved"] == "inconclusive" and outcome == "breaks":
        return "breaks?"
    return f"{outcome}*" if disagrees(finding) else outcome


def cell_for(finding: Finding) -> str:
    """Return the word for a table, where a tilde marks an answer that rests on what is assumed about the program."""
    return word_for(finding) + ("~" if _rests_on_program(finding) else "")


def _rests_on_program(finding: Finding) -> bool:
    ran_itself = finding["proved"] in ("held", "deviated") and not _ran_on_stand_ins(finding)
    return finding.get("rests_on_program", False) and not ran_itself and outcome_of(finding) != "accepted"


def headline(audit: Audit) -> str:
    findings = audit["findings"]
    workloads = counted(len(set(map(workload_of, findings))), "workload")
    broken = len({workload_of(finding) for finding in findings if outcome_of(finding) == "breaks"})
    counts = Counter(map(outcome_of, findings))
    if "base" in audit:
        text = since_base.headline(audit)
    elif not findings:
        text = "Nothing was judged."
    elif broken:
        text = f"{broken} of {workloads} {'breaks' if broken == 1 else 'break'}"
        text += f", in {counts['breaks']} of {counted(len(findings), 'finding')}."
        text += f" {counts['accepted']} more {_is_or_are(counts['accepted'])} accepted." if counts["accepted"] else ""
    else:
        text = f"Checked {workloads} against {counted(len({found['incident'] for found in findings}), 'incident')}. "
        accepted = f" but {counted(counts['accepted'], 'accepted finding')}" if counts["accepted"] else ""
        text += f"Nothing breaks{accepted}."
    if passing := counts["breaks"] - sum(fails_gate(finding, audit) for finding in findings):
        text += f" {counted(passing, 'finding')} {_is_or_are(passing)} below --fail-on {fail_on_of(audit)}."
    if audit["interrupted"]:
        text += " The audit did not finish."
    elif counts["inconclusive"]:
        text += f" {counted(counts['inconclusive'], 'replay')} {_is_or_are(counts['inconclusive'])} inconclusive."
    if unaccepted := len(unaccepted_in(audit)):
        text += f" {counted(unaccepted, 'item')} could not be judged."
    return text


def _is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def why_nothing_was_judged(audit: Audit) -> str:
    part, parts = audit["shard"]
    if parts > 1:
        return f"No workload falls to shard {part}/{parts}, so it does not pass by itself. Use fewer shards."
    return "The input has no workload that the chosen incidents apply to, so the audit does not pass."


def unaccepted_first(audit: Audit) -> list[NotJudged]:
    """Return all that was not judged, starting with what keeps the audit from passing."""
    return sorted(not_judged_in(audit), key=lambda entry: bool(entry["accepted"]))


def place_of(entry: Finding | NotJudged) -> str:
    """Return the file and line, as far as they are known."""
    return f"{entry['file']}:{entry['line']}" if entry["file"] and entry["line"] else entry["file"] or ""


def why_not_judged(entry: NotJudged) -> str:
    reason = entry["reason"] if entry["reason"].endswith((".", "?")) else f"{entry['reason']}."
    return f"{reason} Accepted: {entry['accepted']}" if entry["accepted"] else reason


def how_it_was_tried(finding: Finding) -> str:
    """Return the label of a finding's evidence. Only a replay on real images is a proof."""
    if finding["proved"] == "inconclusive":
        return "Inconclusive"
    return "Replayed" if _ran_on_stand_ins(finding) else "Proved"


def _ran_on_stand_ins(finding: Finding) -> bool:
    return bool(finding["evidence"] and "stand-in" in finding["evidence"]["rests_on"])


def basis(audit: Audit) -> list[str]:
    """Return the sentences that say what the verdict rests on."""
    findings, lines = audit["findings"], list(since_base.sentences(audit))
    proved = Counter(finding["proved"] for finding in findings)
    if audit["interrupted"]:
        lines.append(f"The audit was interrupted, and {counted(proved[None], 'finding')} stayed a prediction.")
    elif has_shown_nothing(audit):
        lines.append(why_nothing_was_judged(audit))
    elif findings and proved[None] == len(findings):
        lines.append("These are predictions. To replay each incident in a sandbox, add --prove.")
    if len(environments := sorted(set(filter(None, map(environment_of, findings))))) > 1:
        lines.append(f"A workload counts once in each of its environments: {listed(environments, _NAMED)}.")
    conclusive = Counter(how_it_was_tried(one) for one in findings if one["proved"] in ("held", "deviated"))
    lines += [f"{count} of {len(findings)} are {word.lower()}." for word, count in sorted(conclusive.items())]
    if proved["inconclusive"]:
        lines.append(f"For {proved['inconclusive']}, marked ?, the replay was inconclusive and the prediction stands.")
    if against := sum(map(disagrees, findings)):
        lines.append(f"For {against}, marked *, the replay went against the prediction, and the replay counts.")
    if any(map(_ran_on_stand_ins, findings)):
        lines.append("Stand-ins ran for some images, so their own start-up and shutdown were not tested.")
    if assumed := sum(map(_rests_on_program, findings)):
        lines.append(
            f"For {assumed}, marked ~, the answer rests on the program. State its facts, or prove it on its image."
        )
    if tried := [fix["verified"] for finding in findings if (fix := finding["fix"]) and fix["verified"] is not None]:
        on_stand_ins = any(_ran_on_stand_ins(finding) for finding in findings if finding["fix"])
        lines.append(f"{sum(tried)} of {len(tried)} fixes {'held in a replay' if on_stand_ins else 'are verified'}.")
    if unaccepted_in(audit):
        lines.append(_HOW_TO_ACCEPT)
    return lines


def sentences(finding: Finding, *alike: Finding) -> list[tuple[str, str]]:
    """Return what there is to say about a finding, as pairs of a label and a text.

    `alike` are other findings on its workload that have the same remedy. Their causes and assumptions are added.
    """
    lines = list(_why([finding, *alike]))
    if breaks(finding) and (severity := finding.get("severity")):
        lines.append((f"Severity ({severity})", finding.get("severity_reason") or ""))
    affected = (name for found in (finding, *alike) if breaks(found) for name in found.get("affects", ()))
    lines.append(("Affects", listed(list(dict.fromkeys(affected)), _NAMED)))
    assumed = (sentence for found in (finding, *alike) for sentence in found.get("assumes", ()))
    lines.append(("Assumes", " ".join(dict.fromkeys(assumed))))
    if evidence := finding["evidence"]:
        seen = _causes_of_the_replay(finding)
        lines.append((how_it_was_tried(finding) + (f" ({', '.join(seen)})" if seen else ""), evidence["cause"]))
    lines += remedy_in_words(finding)
    lines.append(("Accepted", finding["accepted"] or ""))
    return [(label, text) for label, text in lines if text]


def remedy_in_words(finding: Finding) -> list[tuple[str, str]]:
    lines: list[tuple[str, str]] = []
    if (fix := finding["fix"]) and breaks(finding):
        tried = "Replayed fix" if _ran_on_stand_ins(finding) else "Verified fix"
        label = {None: "Fix", True: tried, False: "Doubtful fix"}[fix["verified"]]
        lines += [(label, fix["summary"]), ("Values", in_one_line(fix["values"]) if fix.get("values") else "")]
        lines += [("Also changes", listed(fix.get("also_changes", []), _NAMED_CHANGES))]
        lines += [("Why a patch", " ".join(fix.get("without_value", ()))), ("To apply", fix.get("to_apply", ""))]
        lines += [("Cost", fix["cost"]), ("Doubt", fix["doubt"] or "")]
    if breaks(finding):
        lines.append(("What would help", finding["advice"] or ""))
    return [(label, text) for label, text in lines if text]


def _why(findings: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Give each cause once, with its id, and with its incidents if not all the findings have it."""
    word = f"Predicted to {findings[0]['predicted'].removesuffix('s')}" if disagrees(findings[0]) else "Why"
    incidents: dict[tuple[str, str], list[str]] = {}
    for finding in findings:
        causes, reasons = (
            [] if _causes_of_the_replay(finding) else finding.get("causes", []),
            finding.get("reasons", []),
        )
        is_itemised = causes and len(causes) == len(reasons)
        for pair in zip(causes, reasons, strict=True) if is_itemised else [(", ".join(causes), finding["reason"])]:
            incidents.setdefault(pair, []).append(finding["incident"])
    for (cause, reason), names in incidents.items():
        detail = ", ".join(filter(None, [cause, f"under {', '.join(names)}" if len(names) < len(findings) else ""]))
        yield f"{word} ({detail})" if detail else word, reason


def _causes_of_the_replay(finding: Finding) -> list[str]:
    return finding.get("causes", []) if finding["predicted"] == "holds" else []


def explanation(finding: Finding) -> str:
    return " ".join(f"{label}: {text}" for label, text in sentences(finding))
