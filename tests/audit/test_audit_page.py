"""The audit's report.html, in a real browser."""

import json

import pytest

from support.browser import HOSTILE, NARROW, WIDE, inspect_report
from support.commands import ROOT, cli, saved
from support.fleets import made, random_fleet, saved_fleet

pytestmark = pytest.mark.tools

ODD_NAMESPACE = f"team-1  {HOSTILE}"
FILTERING = """
  const form = all("form")[0];
  const named = (element) => [element.dataset.environment, element.dataset.name];
  const seen = () => ({
    rows: shown(".grid tbody tr").map(named), status: all("[role=status]")[0].innerText,
    cases: all(".problem:not([hidden]) .case:not([hidden])").map((one) => [...named(one), one.dataset.state]),
    leads: shown(".lead .case").length, cards: shown(".problem").length,
    folded: shown(".problem summary b").reduce((sum, label) => sum + parseInt(label.innerText), 0),
    notChecked: shown(".not-judged tbody tr").map(named), apologies: shown(".no-match").length,
  });
  const before = {...seen(), order: all(".case").map(named)};
  const filtered = CHOICES.map((choice) => {
    for (const name of ["state", "environment", "namespace", "name"]) form.elements[name].value = choice[name] ?? "";
    form.dispatchEvent(new view.Event("input"));
    return seen();
  });
  all("[type=reset]")[0].click();
  await new Promise((resolve) => view.setTimeout(resolve));
  const foreign = all("img, link, iframe, script:not(:last-child)").length;
  return {before, filtered, after: {...seen(), order: all(".case").map(named)}, foreign};
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The folder of a report on 50 workloads in each of two environments, and its findings."""
    folder = tmp_path_factory.mktemp("large")
    operated = made("monitoring.coreos.com/v1", "Prometheus", "watch", "team-0", spec={"replicas": 1})
    cli("audit", saved_fleet(folder, [*random_fleet(50), operated]), "--report-dir", folder / "one", expect=1)
    audit = json.loads((folder / "one/audit.json").read_text().replace('"team-1"', json.dumps(ODD_NAMESPACE)))
    for key in ("findings", "not_judged"):
        audit[key] = [entry | {"environment": name} for name in ("prod", HOSTILE) for entry in audit[key]]
    cli("report", saved(folder, audit | {"version": 2}), "--report-dir", folder, expect=1)
    return folder, audit["findings"]


def name_of(finding):
    return f"{finding['namespace']}/{finding['workload']}"


def matches(finding, state="", environment="", namespace="", name=""):
    return (
        (not state or finding["severity"] in state.split())
        and environment in ("", finding["environment"])
        and namespace in ("", finding["namespace"])
        and name.lower() in name_of(finding)
    )


def test_the_filters_show_just_what_audit_json_has_for_each_choice(large):
    folder, findings = large
    choices = [
        *({"state": state} for state in ("high", "medium", "low", "high medium")),
        {"environment": HOSTILE},
        {"namespace": ODD_NAMESPACE},
        {"name": "StatefulSet/app-"},
        {"state": "medium", "environment": "prod", "namespace": "team-0"},
        {"name": "no such workload"},
    ]

    page = inspect_report(folder, FILTERING.replace("CHOICES", json.dumps(choices).replace("<", r"\u003c")))

    for choice, seen in zip([{}, *choices], [page["before"], *page["filtered"]], strict=True):
        wanted = [finding for finding in findings if matches(finding, **choice)]
        workloads = {(one["environment"], name_of(one)) for one in wanted}
        assert bool(workloads) == (choice != choices[-1])
        assert set(map(tuple, seen["rows"])) == workloads
        assert seen["status"] == f"Showing {len(workloads)} of 100 workloads"
        broken = {(one["environment"], name_of(one), one["severity"]) for one in wanted if one["severity"]}
        assert set(map(tuple, seen["cases"])) == broken
        assert (seen["leads"], seen["leads"] + seen["folded"]) == (seen["cards"], len(seen["cases"]))
        assert seen["apologies"] == (0 if workloads else 2)
    assert [len(seen["notChecked"]) for seen in page["filtered"]] == [2, 2, 2, 2, 1, 0, 0, 1, 0]
    assert (page["after"], page["foreign"]) == (page["before"], 0)


@pytest.mark.parametrize(("size", "allows_scripts"), [(NARROW, True), (WIDE, False)])
def test_the_first_screen_says_what_breaks_who_notices_and_what_to_do(large, size, allows_scripts):
    folder, findings = large
    script = """
      const found = {labels: texts(onFirstScreen("h4")), fix: texts(onFirstScreen(".case > :last-child b"))[0],
        filters: shown("form").length, rows: shown(".grid tbody tr").length, tooWide: isTooWide()};
      all(".case a")[0].click();
      return {...found, opened: texts(shown(".finding h2")), first: all(".case .workload")[0].innerText};
    """

    page = inspect_report(folder, script, size, allows_scripts=allows_scripts)

    assert page["labels"][:3] == ["WHAT BREAKS", "WHO NOTICES", "WHAT TO DO"]
    assert page["fix"] in {one["fix"]["summary"] for one in findings if one["fix"] and one["severity"] == "high"}
    assert (page["filters"], page["rows"], page["tooWide"]) == (int(allows_scripts), 100, False)
    assert page["opened"] == [page["first"]]


def test_each_cell_opens_its_own_evidence_timeline_and_patch_and_escape_goes_back(tmp_path):
    audit = json.loads((ROOT / "tests/formats/v1/audit.json").read_text())
    for finding in audit["findings"]:
        finding["evidence"]["cause"] += HOSTILE
    cli("report", saved(tmp_path, audit), "--report-dir", tmp_path, expect=1)
    script = """
      const cells = all(".grid a").map((cell) => {
        cell.click();
        const opened = shown(".finding").map((panel) => ({
          text: panel.innerText, plots: panel.querySelectorAll("svg").length, hasFocus: page.activeElement === panel,
        }));
        view.dispatchEvent(new view.KeyboardEvent("keydown", {key: "Escape"}));
        return {opened, isBack: page.activeElement === cell && !shown(".finding").length};
      });
      return {cells, foreign: all("img, link, iframe").length, scripts: all("script").length, tooWide: isTooWide()};
    """

    page = inspect_report(tmp_path, script)

    assert (page["foreign"], page["scripts"], page["tooWide"]) == (0, 1, False)
    assert [cell["isBack"] for cell in page["cells"]] == [True] * len(audit["findings"])
    panels = [panel for (panel,) in (cell["opened"] for cell in page["cells"])]
    assert all(panel["hasFocus"] and HOSTILE in panel["text"] for panel in panels)
    (recreated,) = [panel for panel in panels if "deployment/recreated" in panel["text"]]
    assert (recreated["plots"], "maxSurge: 1\n" in recreated["text"]) == (1, True)
