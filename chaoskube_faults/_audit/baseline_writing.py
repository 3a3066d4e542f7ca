"""Writes a baseline from an audit, or brings a team's own up to date without losing a reason or a comment."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.prediction import id_of
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents, read_bytes
from chaoskube_faults._inputs.printing import without_controls
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.saving import replace_file, writing_to
from chaoskube_faults._kube import Json

from . import acceptance
from .baseline import MAX_BYTES, VERSION, Accepted, Baseline, Entry, as_path
from .findings import Audit, Finding, NotJudged, breaks, environment_of, not_judged_in

_FIRST_REASON = "This finding was there when the baseline was first written."
_LATER_REASON = "This finding was there when the baseline was updated."
_NO_WRAPPING = 1 << 20


def baseline_of(audit: Audit) -> str:
    """Return a baseline that accepts all that breaks now, and all that was not judged."""
    findings = [
        _for_finding(found, found.get("causes", []), found["accepted"] or _FIRST_REASON)
        for found in audit["findings"]
        if breaks(found)
    ]
    omissions = [_for_omission(entry, entry["accepted"] or _FIRST_REASON) for entry in not_judged_in(audit)]
    return _dumped({"version": VERSION, "accepted": findings} | ({"not_judged": omissions} if omissions else {}))


def update(path: Path, baseline: Baseline, audit: Audit, incidents: Sequence[str], kept: Sequence[Entry]) -> list[str]:
    """Rewrite the file from which `baseline` was read, and return a line on each change. No end date is moved.

    The entries in `kept` stay as they are.
    """
    untouched = set(map(id, kept))
    findings, omitted, entries = audit["findings"], not_judged_in(audit), acceptance.Entries(baseline)
    about: dict[int, list[Finding]] = {}
    for finding in findings:
        for one in entries.on_finding(finding):
            about.setdefault(id(one), []).append(finding)
    removed = [
        entry
        for entry in acceptance.unmatched(baseline, findings, omitted, incidents)
        if id(entry) not in untouched and _is_known_to_be_over(entry, about.get(id(entry), []), audit)
    ]
    causes = {
        id(entry): present
        for entry in baseline.accepted
        if id(entry) not in untouched
        if (present := _present_causes(entry, about.get(id(entry), []))) and present != entry.causes
    }
    reason = _LATER_REASON if path.exists() else _FIRST_REASON
    added = {
        "accepted": [
            _for_finding(found, left, reason)
            for found in findings
            if breaks(found) and not found["accepted"]
            if (left := acceptance.causes_left_by(entries.on_finding(found), found))
        ],
        "not_judged": [
            _for_omission(one, reason)
            for one in omitted
            if not (one["accepted"] or entries.on_omission(environment_of(one), one["namespace"], one["name"]))
        ],
    }
    added = OUTPUT({key: list({repr(one): one for one in some}.values()) for key, some in added.items()})
    lines = [f"Removed {entry}, whose reason was: {entry.reason}" for entry in removed]
    lines += [f"{one} now accepts only {', '.join(causes[id(one)])}." for one in baseline.accepted if id(one) in causes]
    lines += [
        f"Added {entry}. Edit its `reason` to say why that is acceptable." for entry in Baseline.of(added, path).entries
    ]
    if lines or not path.exists():
        content = read_bytes(path, MAX_BYTES) if path.exists() else b"accepted: []"
        text = content.decode(json.detect_encoding(content))
        edited = _edited(path, text.replace("\r\n", "\n"), baseline, set(map(id, removed)), causes, added)
        _save(path, edited, "\r\n" if "\r\n" in text else "\n")
    return lines


def _is_known_to_be_over(entry: Entry, findings: Sequence[Finding], audit: Audit) -> bool:
    """Tell that from an entry on what this audit could not see: another environment, or what only a replay finds."""
    if isinstance(entry, Accepted) and findings:
        return all(_may_tell_of(cause, found) for found in findings for cause in entry.causes or ())
    seen: list[Finding | NotJudged] = [*audit["findings"], *not_judged_in(audit)]
    if (place := as_path(entry.environment)) and place not in {as_path(environment_of(one)) for one in seen}:
        return not Path(str(place).partition(" (")[0]).exists()
    return not isinstance(entry, Accepted) or not not_judged_in(audit)


def _may_tell_of(cause: str, finding: Finding) -> bool:
    is_predictable = cause in map(id_of, PREDICTIONS[finding["incident"]].rules)
    return is_predictable or finding["proved"] in ("held", "deviated")


def _present_causes(entry: Accepted, findings: Sequence[Finding]) -> list[str]:
    """Return the causes that the entry still accepts. One that names none accepts all that there are."""
    present = [cause for found in findings if breaks(found) for cause in found["causes"]]
    if not entry.causes:
        return list(dict.fromkeys(present))
    return [one for one in entry.causes if one in present or not all(_may_tell_of(one, found) for found in findings)]


def _edited(
    path: Path,
    text: str,
    baseline: Baseline,
    removed: set[int],
    causes: dict[int, list[str]],
    added: dict[str, list[Json]],
) -> str:
    """ruamel.yaml ties a comment to the entry above it, so whole entries are added and removed as lines of text."""
    from ruamel.yaml import YAML  # slow to import
    from ruamel.yaml.comments import CommentedSeq
    from ruamel.yaml.error import YAMLError

    editor = YAML()
    editor.preserve_quotes, editor.width = True, _NO_WRAPPING
    indent = len(dash[1]) if (dash := re.search(r"(?m)^( *)- ", text)) else 0
    editor.indent(mapping=2, sequence=indent + 2, offset=indent)
    try:
        document = editor.load(text)
    except YAMLError as error:
        raise Refused(f"{path} cannot be updated: {getattr(error, 'problem', None) or 'it is not YAML'}") from None
    document.fa.set_block_style()
    if "version" in document:
        document["version"] = VERSION
    else:
        document.insert(0, "version", VERSION)
    gone: dict[str, list[int]] = {key: [] for key in added}
    for key in added:
        if not document.get(key):
            document.update({key: None} if added[key] else {})
            continue
        document[key].fa.set_block_style()
        _drop_repeated_comments(document[key])
        for number, (entry, written) in enumerate(zip(getattr(baseline, key), document[key], strict=True)):
            if id(entry) in removed and not written.anchor.value:  # other entries may be made from one with an anchor
                gone[key].append(number)
                for field in written:  # so that the next entry which shares a value gets its anchor
                    written[field] = str(written[field]) if getattr(written[field], "anchor", None) else written[field]
            elif id(entry) in causes:
                (named := CommentedSeq(causes[id(entry)])).fa.set_flow_style()
                if isinstance(written.get("causes"), list):
                    written["causes"][:] = named
                else:
                    written.insert(min(list(written).index("reason"), len(written) - 1), "causes", named)
    editor.dump(document, output := io.StringIO())
    return _with_entries(output.getvalue(), gone, added, " " * indent)


def _drop_repeated_comments(entries: Sequence[Any]) -> None:
    """ruamel.yaml gives each alias the comment that follows its anchor."""
    seen = set()
    for comments in (written.ca.items for written in entries):
        for field, (_, _, after, _) in list(comments.items()):
            if after and id(after) in seen:
                del comments[field]
            seen.add(id(after))


def _with_entries(text: str, gone: dict[str, list[int]], added: dict[str, list[Json]], indent: str) -> str:
    lines = text.splitlines(keepends=True)
    sections = next(yaml.compose_all(text, yaml.CSafeLoader)).value

    def without_comments(start: int, end: int) -> list[int]:
        return [number for number in range(start, end) if lines[number].strip()[:1] not in ("", "#")]

    ends = [*(key.start_mark.line for key, _ in sections[1:]), len(lines)]
    for (key, value), end in zip(sections, ends, strict=True):
        if key.value in added:
            last = without_comments(key.start_mark.line, end)[-1]
            starts = [*(item.start_mark.line for item in value.value), end]
            for number in gone[key.value]:
                for line in without_comments(starts[number], starts[number + 1]):
                    lines[line] = ""
            if added[key.value]:
                lines[last] += "".join(indent + line for line in _dumped(added[key.value]).splitlines(keepends=True))
    return "".join(lines)


def _save(path: Path, text: str, newline: str) -> None:
    """Keep the file's form, its mode and any link to it."""
    (document,) = parse_documents(text.encode(), "The updated baseline")
    if path.suffix.lower() == ".json":
        text = json.dumps(document.content, indent=2) + "\n"
    target = path.resolve()
    mode = target.stat().st_mode if target.exists() else None
    replace_file(target, text.replace("\n", newline).encode())
    if mode:
        with writing_to(path):
            target.chmod(mode)


def _for_finding(finding: Finding, causes: Sequence[str], reason: str) -> Json:
    names = {"namespace": finding["namespace"], "workload": finding["workload"], "incident": finding["incident"]}
    return _stated(environment=environment_of(finding), **names, causes=list(causes), reason=reason)


def _for_omission(entry: NotJudged, reason: str) -> Json:
    return _stated(environment=environment_of(entry), namespace=entry["namespace"], name=entry["name"], reason=reason)


def _stated(**fields: Any) -> Json:
    """A file's name need not be Unicode, and YAML must be."""
    return {key: without_controls(one) if isinstance(one, str) else one for key, one in fields.items() if one}


class _Dumper(yaml.CSafeDumper):
    """Writes a list of causes on one line."""


_Dumper.add_representer(
    list,
    lambda dumper, items: dumper.represent_sequence(
        "tag:yaml.org,2002:seq", items, flow_style=all(isinstance(item, str) for item in items)
    ),
)


def _dumped(content: object) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False)
