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
from .incidents import during

_NAMED, _NAMED_CHANGES = 12, 4
_ONLY_PREDICTED = (
    "These results are predicted from the manifests, and nothing was run. To replay each incident in a throwaway test "
    "cluster, add --prove."
)
_ON_PLACEHOLDERS = (
    "A placeholder program ran in place of some of your images, so their own start-up and shutdown were not tested. "
    "To run your real images, add --images pull or --load ARCHIVE."
)
ADVICE, ASSUMES, COST, TO_APPLY = "What would help", "Assumes", "Cost of the fix", "To apply the fix"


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
        text = "No workload was checked."
    elif broken:
        text = f"{broken} of {workloads} {'breaks' if broken == 1 else 'break'} in at least one incident"
        text += f", with {counted(counts['breaks'], 'finding')} in all."
        if accepted := counts["accepted"]:
            text += f" You have accepted {counted(accepted, 'more finding')}."
    else:
        text = f"Checked {workloads} against {counted(len({found['incident'] for found in findings}), 'incident')}. "
        known = f", apart from {counted(counts['accepted'], 'finding')} that you have accepted"
        text += f"Nothing breaks{known if counts['accepted'] else ''}."
    if passing := counts["breaks"] - sum(fails_gate(finding, audit) for finding in findings):
        text += f" {counted(passing, 'finding')} {_is_or_are(passing)} not severe enough to fail the audit"
        text += f" (--fail-on is {fail_on_of(audit)})."
    if audit["interrupted"]:
        text += " The audit did not finish."
    elif counts["inconclusive"]:
        text += f" {counted(counts['inconclusive'], 'replay')} in the test cluster gave no clear result."
    if unaccepted := len(unaccepted_in(audit)):
        text += f" {counted(unaccepted, 'item')} could not be judged."
    return text


def _is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def why_nothing_was_judged(audit: Audit) -> str:
    part, parts = audit["shard"]
    if parts > 1:
        return (
            f"--shard {part}/{parts} splits the workloads into {parts} parts, and part {part} is empty. "
            "An audit that checks nothing does not pass, so use fewer shards."
        )
    return (
        "The input has no workload that the chosen incidents apply to. An audit that checks nothing does not pass, so "
        "check the paths, the namespace and --incident."
    )


def unaccepted_first(audit: Audit) -> list[NotJudged]:
    """Return all that was not judged, starting with what keeps the audit from passing."""
    return sorted(not_judged_in(audit), key=lambda entry: bool(entry["accepted"]))


def place_of(entry: Finding | NotJudged) -> str:
    """Return the file and line, as far as they are known."""
    return f"{entry['file']}:{entry['line']}" if entry["file"] and entry["line"] else entry["file"] or ""


def why_not_judged(entry: NotJudged) -> str:
    reason = entry["reason"] if entry["reason"].endswith((".", "?")) else f"{entry['reason']}."
    return f"{reason} You have accepted this, with the reason: {entry['accepted']}" if entry["accepted"] else reason


def how_it_was_tried(finding: Finding) -> str:
    """Return the label of a finding's evidence. Only a replay on real images is a proof."""
    if finding["proved"] == "inconclusive":
        return "The replay gave no clear result"
    is_reused = finding["evidence"] and finding["evidence"].get("reused")
    return f"Replayed {_with_which_images(finding)}{' in an earlier run' if is_reused else ''}"


def _with_which_images(finding: Finding) -> str:
    return "with placeholder images" if _ran_on_stand_ins(finding) else "with the real images"


def _ran_on_stand_ins(finding: Finding) -> bool:
    return bool(finding["evidence"] and "stand-in" in finding["evidence"]["rests_on"])


def basis(audit: Audit) -> list[str]:
    """Return the sentences that say what the verdict rests on."""
    findings, lines = audit["findings"], list(since_base.sentences(audit))
    proved = Counter(finding["proved"] for finding in findings)
    if audit["interrupted"]:
        left = counted(proved[None], "result")
        lines.append(f"The audit was interrupted, which left {left} predicted from the manifests and not replayed.")
    elif has_shown_nothing(audit):
        lines.append(why_nothing_was_judged(audit))
    elif findings and proved[None] == len(findings):
        lines.append(_ONLY_PREDICTED)
    if len(environments := sorted(set(filter(None, map(environment_of, findings))))) > 1:
        named = listed(environments, _NAMED)
        lines.append(f"A workload is counted once for each of these environments that deploys it: {named}.")
    lines += _about_replays(findings)
    if assumed := sum(map(_rests_on_program, findings)):
        lines.append(
            f"{_results(assumed, 'depend')} on how your program behaves, which manifests do not show, and "
            f"{_is_or_are(assumed)} marked ~. To measure that on your real images, use --prove --images pull."
        )
    if unaccepted := unaccepted_in(audit):
        lines.append(_how_to_accept(unaccepted))
    return lines


def _how_to_accept(entries: Sequence[NotJudged]) -> str:
    """Only an object that was read can be annotated. A path has no namespace."""
    objects = sum(bool(entry["namespace"]) for entry in entries)
    which = "the object" if objects == len(entries) else "it, if it is an object and not a file,"
    annotate = f", or annotate {which} with {ANNOTATION}{NOT_JUDGED}: YOUR REASON" if objects else ""
    return (
        "The audit cannot pass while it has items that it could not judge. Correct each one, or accept it: list it "
        f"under not_judged in the --baseline file{annotate}."
    )


def _about_replays(findings: Sequence[Finding]) -> Iterator[str]:
    conclusive = Counter(_with_which_images(one) for one in findings if one["proved"] in ("held", "deviated"))
    for images, count in sorted(conclusive.items(), reverse=True):
        yield (
            f"{count} of {counted(len(findings), 'result')} {'comes' if count == 1 else 'come'} from replaying the "
            f"incident in a throwaway test cluster, {images}."
        )
    evidence = [one for finding in findings if (one := finding["evidence"])]
    if reused := sum(bool(one.get("reused")) for one in evidence):
        yield (
            f"{_results(reused, 'come')} from an earlier run, because nothing that was replayed has changed since. "
            "To replay everything again, add --no-reuse."
        )
    if shared := sum("replayed_on" in one for one in evidence):
        yield f"{_results(shared, 'come')} from replaying another workload that has the same relevant settings."
    if unclear := sum(finding["proved"] == "inconclusive" for finding in findings):
        yield (
            f"{counted(unclear, 'replay')} in the test cluster gave no clear result. The table shows the prediction "
            "from the manifests instead, marked with a question mark."
        )
    if against := sum(map(disagrees, findings)):
        yield (
            f"{counted(against, 'replay')} in the test cluster contradicted the prediction from the manifests. "
            "The table shows what the replay saw, marked *."
        )
    if any(map(_ran_on_stand_ins, findings)):
        yield _ON_PLACEHOLDERS
    if tried := [fix["verified"] for finding in findings if (fix := finding["fix"]) and fix["verified"] is not None]:
        fixes = "fix" if len(tried) == 1 else "fixes"
        yield f"{sum(tried)} of {len(tried)} suggested {fixes} worked when the incident was replayed with the fix."


def _results(count: int, verb: str) -> str:
    return f"{counted(count, 'result')} {verb}{'s' if count == 1 else ''}"


def sentences(finding: Finding, *alike: Finding, whose: str = "") -> list[tuple[str, str]]:
    """Return what there is to say about a finding, as pairs of a label and a text.

    `alike` are other findings on its workload that have the same remedy. Their causes and assumptions are added.
    `whose` names the workload, where the heading lists others too.
    """
    lines = list(_why([finding, *alike]))
    if breaks(finding) and (severity := finding.get("severity")):
        lines.append(
            (f"Why the severity is {severity}{whose and f' for {whose}'}", finding.get("severity_reason") or "")
        )
    affected = (name for found in (finding, *alike) if breaks(found) for name in found.get("affects", ()))
    lines.append(("Callers that fail with it", listed(list(dict.fromkeys(affected)), _NAMED)))
    assumed = (sentence for found in (finding, *alike) for sentence in found.get("assumes", ()))
    lines += [(ASSUMES, sentence) for sentence in dict.fromkeys(assumed)]
    if evidence := finding["evidence"]:
        seen = _causes_of_the_replay(finding)
        lines.append((how_it_was_tried(finding) + (f" ({', '.join(seen)})" if seen else ""), evidence["cause"]))
    lines += remedy_in_words(finding)
    lines.append(("Accepted, with the reason", finding["accepted"] or ""))
    return [(label, text) for label, text in lines if text]


def remedy_in_words(finding: Finding) -> list[tuple[str, str]]:
    lines: list[tuple[str, str]] = []
    if (fix := finding["fix"]) and breaks(finding):
        replay = "an earlier replay" if fix.get("reused") else "a replay"
        worked = f"Fix (it worked in {replay} {_with_which_images(finding)})"
        label = {None: "Fix", True: worked, False: f"Fix ({replay} did not confirm it)"}[fix["verified"]]
        lines += [
            (label, fix["summary"]),
            ("Helm values for the fix", in_one_line(fix["values"]) if fix.get("values") else ""),
            ("These values also change", listed(fix.get("also_changes", []), _NAMED_CHANGES)),
            ("Why Helm values are not enough", " ".join(fix.get("without_value", ()))),
            (TO_APPLY, fix.get("to_apply", "")),
            (COST, fix["cost"]),
            ("Why the fix is not confirmed", fix["doubt"] or ""),
        ]
    if breaks(finding):
        lines.append((ADVICE, finding["advice"] or ""))
    return [(label, text) for label, text in lines if text]


def _why(findings: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Give each cause once, with its id, and with its incidents if not all the findings have it."""
    first = findings[0]
    word = "Why it holds" if first["predicted"] == "holds" else "Why"
    if disagrees(first) or (first["predicted"] == "holds" and first["proved"] == "inconclusive"):
        word = f"Why it was predicted to {first['predicted'].removesuffix('s')}"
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
        when = during(names) if len(names) < len(findings) else ""
        detail = ", ".join(
            filter(None, [cause, _age_of(cause, [one for one in findings if one["incident"] in names]), when])
        )
        yield f"{word} ({detail})" if detail else word, reason


def _age_of(cause: str, findings: Sequence[Finding]) -> str:
    """Tell a new cause from the known ones beside it."""
    if not cause or not any("known_causes" in finding for finding in findings):
        return ""
    return "known before" if all(cause in finding.get("known_causes", ()) for finding in findings) else "NEW"


def _causes_of_the_replay(finding: Finding) -> list[str]:
    return finding.get("causes", []) if finding["predicted"] == "holds" else []


def verdict_for(finding: Finding, *, plural: bool = False) -> str:
    """Return the words between a workload's name and the incident."""
    return {
        "breaks": "break" if plural else "breaks",
        "holds": "hold" if plural else "holds",
        "inconclusive": "could not be shown to hold",
        "accepted": f"{'have' if plural else 'has'} an accepted finding",
    }[outcome_of(finding)]


def explanation(finding: Finding) -> str:
    """Return all about a finding as one paragraph, which follows its workload's name."""
    told = (f"{label}: {text}{'' if text.endswith(('.', '?', '!')) else '.'}" for label, text in sentences(finding))
    return " ".join([f"{verdict_for(finding)} {during([finding['incident']])}.", *told])
