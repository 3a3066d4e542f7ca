"""Defines `report`, which writes reports from journals or from audits."""

import gc
from collections.abc import Sequence
from pathlib import Path

import click

from chaoskube_faults._cli.arguments.options import EXISTING, FOLDER
from chaoskube_faults._inputs import Refused

_MAX_JOURNAL_BYTES = 64 << 20


@click.command()
@click.argument("journals", nargs=-1, required=True, type=EXISTING)
@click.option("--report-dir", type=FOLDER, default="reports", show_default=True)
def report(journals: Sequence[Path], report_dir: Path) -> int:
    """Write reports from the journals of `chaos run`, or one from the audit.json files of several audits."""
    from chaoskube_faults._cli.output.terminal import STYLES, make_folder, say, show_log
    from chaoskube_faults._inputs.documents import read_mapping
    from chaoskube_faults._runs import EXIT_CODES
    from chaoskube_faults._runs.reports import worst_of, write_reports
    from chaoskube_faults._runs.verdicts.judging import result_of

    show_log()
    gc.disable()  # a journal has no cycles, and searching a large one for them takes a fifth of the command's time
    contents, results = [read_mapping(path, "journal", _MAX_JOURNAL_BYTES) for path in journals], []
    if any("findings" in content for content in contents):
        from .audit import merge

        return merge(dict(zip(journals, contents, strict=True)), report_dir)
    for path in journals:
        try:
            results.append(result_of(contents.pop(0)))  # a large journal's memory is free for the reports
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Refused(f"{path} is not a journal of `chaos run`: it lacks or garbles {error}") from error
    make_folder(report_dir)
    write_reports(report_dir, results)
    for result in results:
        say(f"{result['verdict'].upper()}: {result['title']}", STYLES[result["verdict"]])
    say(f"Report: {report_dir / 'report.html'}")
    return EXIT_CODES[worst_of(results)]
