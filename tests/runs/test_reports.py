import json
from xml.etree import ElementTree

from click.testing import CliRunner

from chaoskube_faults._cli import main
from chaoskube_faults._runs.reports import write_reports
from chaoskube_faults._runs.reports.folder import ReportFolder
from support.commands import experiment, saved
from support.journals import deviation, failed, journal


def test_junit_has_a_failure_for_a_deviation_and_an_error_for_a_doubt(tmp_path):
    verdicts = ["held", "deviated", "inconclusive", "unclean"]
    write_reports(ReportFolder(tmp_path), [deviation() | {"verdict": verdict} for verdict in verdicts])
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error", "error"]
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert json.loads((tmp_path / "result.json").read_text())["exit_code"] == 4


def test_a_clusters_text_stays_text(tmp_path):
    write_reports(ReportFolder(tmp_path), [deviation(text="<b>|[a](b)\n# @team \x1b[2J ]]>")])
    case = ElementTree.parse(tmp_path / "junit.xml").find("*/testcase")
    assert case.get("name").split() == ["<b>|[a](b)", "#", "@team", "\ufffd[2J", "]]>"]
    assert "| \\<b\\>\\|\\[a\\](b) # @\u2060team \ufffd\\[2J \\]\\]\\> |" in (tmp_path / "summary.md").read_text()


def test_a_literal_secret_in_a_plain_journal_reaches_no_report(tmp_path):
    leaky = failed("action") | {"exception": ["rejected open-sesame"]}
    content = journal(run=[leaky], experiment=experiment(secrets={"shop": {"key": "open-sesame"}}))
    arguments = ["report", str(saved(tmp_path, content)), "--report-dir", str(tmp_path / "out")]
    assert CliRunner().invoke(main, arguments).exit_code == 3
    assert ["rejected" in (text := f.read_text()) and "sesame" not in text for f in tmp_path.glob("out/[!.]*")] == [
        True
    ] * 4


def test_a_run_that_cannot_read_its_experiment_replaces_older_reports(tmp_path):
    write_reports(ReportFolder(tmp_path), [deviation() | {"verdict": "held"}])
    assert CliRunner().invoke(main, ["run", "slow-pul", "--report-dir", str(tmp_path)]).exit_code == 2
    assert json.loads((tmp_path / "result.json").read_text())["verdict"] == "refused"


def test_plan_and_rbac_do_not_pass_over_steps_that_they_cannot_read(tmp_path):
    probed = {"delay": {"type": "probe", "provider": {"type": "process", "path": "true"}}}
    path = str(saved(tmp_path, experiment(configuration=probed)))
    for command in (["plan", path], ["rbac", "--experiment", path]):
        assert "give it with --var" in CliRunner().invoke(main, command).output
