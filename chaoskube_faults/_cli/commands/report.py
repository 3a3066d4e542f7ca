"""Defines `report`, which writes reports from journals or from audits."""

import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from chaoskube_faults._cli.arguments.options import EXISTING, FOLDER, fail_on_option
from chaoskube_faults._cli.arguments.report_dir import AUDIT_REPORTS, RUN_REPORTS, ReportCommand
from chaoskube_faults._inputs import Refused

if TYPE_CHECKING:
    from chaoskube_faults._audit.findings import Severity

_MAX_JOURNAL_BYTES = 64 << 20


@click.command(cls=ReportCommand)
@click.argument("journals", nargs=-1, required=True, type=EXISTING)
@click.option(
    "--report-dir", type=FOLDER, default="reports", show_default=True, help="Write the reports into this folder."
)
@fail_on_option
def report(journals: Sequence[Path], report_dir: Path, fail_on: "Severity | None") -> int:
    """Write HTML, Markdown and JUnit reports from earlier results.

    JOURNALS are the journal files that `chaos run` wrote, or the audit.json files of several audits, which are merged
    into one report. Without --fail-on, the merged audit uses the strictest level that any of them was made with.
    """
    from chaoskube_faults._cli.output.terminal import STYLES, make_folder, say, show_log
    from chaoskube_faults._inputs.documents import read_mapping
    from chaoskube_faults._runs import EXIT_CODES
    from chaoskube_faults._runs.reports import worst_of, write_reports
    from chaoskube_faults._runs.reports.folder import ReportFolder
    from chaoskube_faults._runs.verdicts.judging import result_of

    show_log()
    gc.disable()  # a journal has no cycles, and searching a large one for them takes a fifth of the command's time
    contents, results = [read_mapping(path, "journal", _MAX_JOURNAL_BYTES) for path in journals], []
    if any("findings" in content for content in contents):
        return _merge_audits(dict(zip(journals, contents, strict=True)), report_dir, fail_on)
    if fail_on:
        raise Refused(
            "--fail-on is for audits, and these files are journals of experiments, which have no severities. Remove "
            "the option."
        )
    for path in journals:
        try:
            results.append(result_of(contents.pop(0)))  # a large journal's memory is free for the reports
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Refused(
                f"{path} is not a journal of `chaos run`, because a field is missing or has the wrong type: {error}"
            ) from error
    make_folder(report_dir)
    (folder := ReportFolder(report_dir, journals)).make_room(RUN_REPORTS)
    write_reports(folder, results)
    for result in results:
        say(f'{result["verdict"].upper()}: the experiment "{result["title"]}"', STYLES[result["verdict"]])
    say(f"Report: {report_dir / 'report.html'}")
    return EXIT_CODES[worst_of(results)]


def _merge_audits(contents: Mapping[Path, dict[str, Any]], report_dir: Path, fail_on: "Severity | None") -> int:
    from chaoskube_faults._audit import merging, reports
    from chaoskube_faults._audit.findings import exit_code
    from chaoskube_faults._cli.output.audit import show
    from chaoskube_faults._cli.output.terminal import make_folder, say
    from chaoskube_faults._runs.reports.folder import ReportFolder

    audit = merging.merged([merging.checked(path, content) for path, content in contents.items()])
    if fail_on:
        audit["fail_on"] = fail_on
    make_folder(report_dir)
    folder = ReportFolder(report_dir, contents)
    is_own_audit = len(contents) == 1 and folder.is_input("audit.json")  # the other reports are made anew beside it
    folder.make_room(name for name in AUDIT_REPORTS if not (is_own_audit and name == "audit.json"))
    reports.write_reports(folder, audit)
    note = reports.offer_baseline(folder, audit)
    show(audit)
    say(f"Report: {report_dir / 'report.html'}")
    if note:
        say(note, "yellow")
    return exit_code(audit)
