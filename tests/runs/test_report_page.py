"""The report.html of runs, in a real browser."""

import re

import pytest

from chaoskube_faults._runs.reports import write_reports
from chaoskube_faults._runs.reports.folder import ReportFolder
from chaoskube_faults._runs.verdicts.judging import judge
from support.browser import HOSTILE, NARROW, WIDE, inspect_report
from support.journals import FAULT, START, deviation, journal

pytestmark = pytest.mark.tools


def brightness(color):
    return sum(map(int, re.findall(r"\d+", color))) / 765


@pytest.mark.parametrize(("scheme", "size", "most_height"), [("dark", WIDE, 2000), ("light", NARROW, 4000)])
def test_500_pods_stay_readable_and_names_stay_text(tmp_path, scheme, size, most_height):
    write_reports(ReportFolder(tmp_path), [deviation(500, HOSTILE) | {"advice": [f"Set spec.a.b {HOSTILE}\x1b"]}])
    script = """
      const found = {heading: all("h1")[0].innerText, shown: shown(".lane").length, height: page.body.scrollHeight};
      found.answers = texts(onFirstScreen(".answers > div"));
      all("details").forEach((details) => details.open = true);
      const style = view.getComputedStyle(page.body);
      return {...found, unfolded: shown(".lane").length, colors: [style.color, style.backgroundColor],
        foreign: all("script, img, link, iframe").length, tooWide: isTooWide(),
        strayBars: all(".track i").filter((bar) => box(bar).right > box(bar.parentNode).right + 2).length};
    """

    page = inspect_report(tmp_path, script, size, scheme=scheme)

    assert page["heading"] == HOSTILE
    assert [text.splitlines()[0] for text in page["answers"]] == ["WHAT HAPPENED", "WHO NOTICED", "WHAT TO DO"]
    assert f"Set spec.a.b {HOSTILE}" in page["answers"][2]
    assert "\x1b" not in page["answers"][2]
    assert (page["foreign"], page["tooWide"], page["strayBars"]) == (0, False, 0)
    assert (page["shown"], page["unfolded"]) == (42, 502)  # with the axis and the fault
    assert page["height"] < most_height
    text, background = map(brightness, page["colors"])
    assert (background - text) * (1 if scheme == "light" else -1) > 0.7


def test_the_index_of_several_runs_starts_with_the_worst_and_links_to_each(tmp_path):
    held = judge(journal(), faults=[FAULT], residue=[])
    unclean = judge(journal(), faults=[FAULT], residue=["webhook/w is left."]) | {"title": "leaky"}
    write_reports(ReportFolder(tmp_path), [held, deviation(text="slow"), unclean])
    script = """
      return {heading: all("h1")[0].innerText, verdicts: texts(all(".index .badge")), tooWide: isTooWide(),
        toDo: texts(all(".index td:last-child")),
        targets: all(".index a").map((link) => page.querySelector(`${link.hash} h2`).innerText)};
    """

    page = inspect_report(tmp_path, script, NARROW)

    assert (page["heading"], page["tooWide"]) == ("2 of 3 experiments did not pass.", False)
    assert page["verdicts"] == ["Unclean", "Deviated", "Held"]
    assert page["targets"] == ["leaky", "slow", held["title"]]
    assert (page["toDo"][0], page["toDo"][2]) == ("webhook/w is left.", "Nothing needs to change.")


def test_a_run_that_held_through_an_outage_does_not_say_that_all_is_well(tmp_path):
    ready = [{"at": START, "ready": 0, "floor": 1}]
    web = {"namespace": "shop", "name": "deployment/web", "floor": 1, "lowest": 0, "ready": ready, "blind": []}
    web |= {"outages": [[START + 10, START + 14]], "outage_seconds": 4}
    write_reports(ReportFolder(tmp_path), [judge(journal(), faults=[FAULT], residue=[]) | {"availability": [web]}])

    page = (tmp_path / "report.html").read_text()

    assert ("There was an outage" in page, "Nothing needs to change" in page) == (True, False)
