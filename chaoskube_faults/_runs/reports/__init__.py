"""Writes the results of runs for people and for CI."""

import json
from collections.abc import Sequence

from chaoslib import PayloadEncoder

from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._runs import EXIT_CODES, RESULT_VERSION
from chaoskube_faults._runs.result import Limit, Result, Results

from .debriefing import is_a_game_day
from .folder import ReportFolder
from .pages import render


def worst_of(results: Sequence[Result]) -> str:
    return max((str(result["verdict"]) for result in results), key=EXIT_CODES.__getitem__)


def as_json(content: object) -> str:
    return json.dumps(content, indent=2, cls=PayloadEncoder) + "\n"


def write_reports(folder: ReportFolder, results: Sequence[Result], limit: Limit | None = None) -> None:
    """Write all reports. The trials of `find-limit` are meant to break, so a `limit` alone decides the outcome."""
    from .junit import junit_of  # slow to import

    results, limit = OUTPUT(results), OUTPUT(limit)
    verdict = worst_of(results)
    if limit:
        verdict = next(word for word, code in EXIT_CODES.items() if code == limit["exit_code"])
    whole = Results(
        version=RESULT_VERSION, verdict=verdict, exit_code=EXIT_CODES[verdict], limit=limit, experiments=list(results)
    )
    pages = {name: render(name, whole) for name in ("summary.md", "report.html")}
    texts = {"result.json": as_json(whole), "junit.xml": junit_of(whole), **pages}
    folder.write(texts, of_a_game_day=any(map(is_a_game_day, results)))
