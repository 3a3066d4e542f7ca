"""`audit`."""

import json
import re
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from chaoskube_faults._audit import acceptance, fixes
from chaoskube_faults._audit.findings import VERSION, Audit, breaks, exit_code, merged, missing_shards
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import Predicted, predict
from chaoskube_faults._audit.reports import write_audit
from chaoskube_faults._cli.output.audit import show
from chaoskube_faults._cli.output.terminal import console, errors, make_folder, print_json, say, show_log
from chaoskube_faults._cli.sandboxing import require_linux
from chaoskube_faults._families import AUDITED
from chaoskube_faults._incidents import templates
from chaoskube_faults._incidents.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources import read_inputs


def audit(
    paths: Sequence[Path],
    values: Sequence[Path],
    namespaces: Sequence[str],
    all_namespaces: bool,
    incidents: Sequence[str],
    shard: str | None,
    baseline: Path | None,
    prove: bool,
    fix_dir: Path | None,
    experiment_dir: Path | None,
    report_dir: Path | None,
    as_json: bool,
    **given: Any,
) -> int:
    show_log()
    part, parts = _parse_shard(shard)
    sandbox = _sandbox_for(prove, given)
    accepted = acceptance.read_baseline(baseline) if baseline else []
    if fix_dir:
        fixes.check_folder(fix_dir, paths)
    fleet = _read(paths, values, namespaces, all_namespaces, sandbox.kubernetes)
    chosen = [name for name in AUDITED if name in (incidents or AUDITED)]
    count = len(fleet.subjects)
    predicted = predict(fleet, fleet.subjects[(part - 1) * count // parts : part * count // parts], chosen)
    acceptance.accept(predicted, accepted)
    for folder in filter(None, (fix_dir, experiment_dir, report_dir)):
        make_folder(folder)
    result = Audit(
        version=VERSION,
        findings=[found.finding for found in predicted],
        interrupted=prove,
        notes=list(fleet.notes),
        shard=(part, parts),
    )

    def report() -> None:
        if report_dir:
            write_audit(report_dir, result)

    if prove:
        report()  # over older reports, in case this one is killed
        result["interrupted"] = _prove(fleet, predicted, chosen, sandbox, report, with_fixes=bool(fix_dir))
    broken = [found for found in predicted if breaks(found.finding)]
    if fix_dir:
        fixes.write(fix_dir, [change for found in broken for change in found.changes])
    if experiment_dir:
        result["notes"] += _hand_over(experiment_dir, broken)
    report()
    if as_json:
        print_json(result)
    else:
        show(result)
    for label, path in [
        ("Fixes", fix_dir),
        ("Experiments", experiment_dir),
        ("Report", report_dir and report_dir / "report.html"),
    ]:
        if path:
            say(f"{label}: {path}", to=errors if as_json else console)
    return exit_code(result)


def merge(contents: Mapping[Path, Document], report_dir: Path) -> int:
    for path, content in contents.items():
        if content.get("version") != VERSION and "findings" in content:
            raise Refused(f"{path} has audit format {content.get('version')}, which needs a newer chaoskube-faults.")
        try:
            TypeAdapter(Audit).validate_python(content)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise Refused(
                f"{path} is no audit.json, since it lacks or garbles {field}. Give only audits, or only journals."
            ) from None
    audits = [cast(Audit, content) for content in contents.values()]
    if missing := missing_shards(audits):
        raise Refused(f"The audit.json of --shard {listed(missing, 5)} is missing, so its workloads would go unjudged.")
    result = merged(audits)
    make_folder(report_dir)
    write_audit(report_dir, result)
    show(result)
    say(f"Report: {report_dir / 'report.html'}")
    return exit_code(result)


def _parse_shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise Refused(f"--shard {text}: give this job's number and how many there are, from 1/3 to 3/3")
    return int(match[1]), int(match[2])


def _sandbox_for(prove: bool, given: dict[str, Any]) -> Options:
    chosen = {key: value for key, value in given.items() if value not in (None, ())}
    if not prove and chosen.keys() - {"kubernetes"}:
        raise Refused("--containerd, --load and --images need --prove.")
    if prove:
        require_linux()
    return replace(Options(images="stand-in", wait=300), **chosen)


def _read(
    paths: Sequence[Path], values: Sequence[Path], namespaces: Sequence[str], everywhere: bool, kubernetes: str
) -> Fleet:
    if [bool(paths), bool(namespaces), everywhere].count(True) != 1:
        raise Refused(
            "Give manifests, a chart or a kustomization. Or, to read a cluster, give either -n NAMESPACE or -A."
        )
    if values and not paths:
        raise Refused("--values is for a Helm chart, and none was given.")
    if not all(name.strip() for name in namespaces):
        raise Refused("-n is empty, as an unset variable leaves it. For every namespace, give -A.")
    if paths:
        fleet = Fleet.of(read_inputs(paths, values, kubernetes))
    else:
        fleet = Fleet.in_cluster(connect(), [name.strip() for name in namespaces])
    if not fleet.subjects:
        raise Refused("There is no Deployment, StatefulSet, DaemonSet, Job or CronJob that wants a pod.")
    return fleet


def _prove(
    fleet: Fleet,
    predicted: list[Predicted],
    incidents: list[str],
    sandbox: Options,
    report: Callable[[], None],
    *,
    with_fixes: bool,
) -> bool:
    """Returns whether it was interrupted."""
    from chaoskube_faults._audit.proofs.proving import Prover  # it works on Linux only

    prover = Prover(sandbox, lambda text: say(text, "dim", errors))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        prover.prove(fleet, predicted, report)
        if with_fixes:
            prover.verify(fleet, predicted, incidents)
    except KeyboardInterrupt:
        return True
    return prover.interrupted


def _hand_over(folder: Path, broken: Sequence[Predicted]) -> list[str]:
    """Returns what the user should know. An experiment that is there already may have been edited, and stays."""
    notes = []
    for subject, finding, _ in broken:
        path = folder / f"{fixes.safe_name(subject.ns, subject.kind, subject.name, finding['incident'])}.json"
        try:
            written = templates.write(AUDITED[finding["incident"]], Draft(subject, is_for_a_finding=True))
        except Refused as error:
            notes.append(f"No experiment was written for {finding['incident']}: {error}")
            continue
        written.experiment["description"] = " ".join([written.experiment["description"], *written.notes])
        if written.experiment["configuration"].get("node") == "":
            notes.append("An experiment that moves a pod needs a node that runs one: give it --var node=NAME.")
        text = json.dumps(written.experiment, indent=2) + "\n"
        if not path.exists():
            path.write_text(text)
        elif path.read_text() != text:
            notes.append(f"{path} differs from what this audit would write, and was kept.")
    return list(dict.fromkeys(notes))
