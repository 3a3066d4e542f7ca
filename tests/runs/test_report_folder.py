"""`--report-dir` loses no file of the user's, and keeps no report of an earlier command."""

import shutil
from pathlib import Path

import pytest

from chaoskube_faults._cli.running.series import Series
from chaoskube_faults._runs import RESULT_KEY
from chaoskube_faults._runs.experiment import Experiment
from support.audits import audit, command, contents, stored
from support.commands import ROOT, saved
from support.fleets import sound, workload
from support.journals import deviation

pytestmark = pytest.mark.usefixtures("in_tmp_path")
OUT = ("--report-dir", "out")
JOURNAL = ROOT / "tests/formats/v1/journal.json"
PAGES = {"report.html", "summary.md", "junit.xml"}


def test_a_baseline_in_the_report_folder_never_accepts_a_new_finding_by_itself():
    audit(sound(), *OUT, expect=0)
    before = contents("out")["baseline.yaml"]
    for baseline in (["--baseline", "./out/../out/baseline.yaml"], [], ["--baseline", "out/baseline.yaml"]):
        assert "baseline.new.yaml" in audit([workload()], *baseline, *OUT)
        assert contents("out")["baseline.yaml"] == before
    audit([workload()], "--baseline", "out/baseline.new.yaml", *OUT, expect=0)
    audit([workload("other")], "--baseline", "out/baseline.new.yaml", *OUT)
    assert b"other" not in contents("out")["baseline.new.yaml"]


def test_a_baseline_is_replaced_until_someone_edits_it():
    audit([workload("first")], *OUT)
    audit([workload("second")], *OUT)
    text = contents("out")["baseline.yaml"]
    assert b"second" in text
    Path("out/baseline.yaml").write_bytes(text + b"# reviewed\n")
    audit([workload("third")], *OUT)
    assert contents("out")["baseline.yaml"] == text + b"# reviewed\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", "absent.yaml", *OUT],
        ["audit", "fleet.yaml", "--incident", "rolout", *OUT],
        ["audit", "--no-such-option", "fleet.yaml", "--report-dir=out"],
        ["audit", "fleet.yaml", "--baseline", "absent.yaml", *OUT],
        ["audit", "fleet.yaml", "--context", "live", *OUT],
        ["report", "absent.json", *OUT],
        ["report", "fleet.yaml", *OUT],
    ],
)
def test_a_refused_command_leaves_no_green_audit(arguments):
    audit(sound(), *OUT, expect=0)
    command(*arguments, expect=2)
    assert contents("out").keys() == {"baseline.yaml"} | ({"audit.json.bak"} if arguments[0] == "report" else set())


@pytest.mark.parametrize(
    "arguments",
    [["run"], ["run", "slow-pull", "--sandbox", "--context", "live"], ["find-limit", "slow-pull"], ["inject"]],
)
def test_a_refused_command_leaves_no_report_of_an_earlier_run(arguments):
    command("report", JOURNAL, *OUT, expect=1)
    command(*arguments, *OUT, expect=2)
    assert contents("out") == {}


def test_a_crash_leaves_no_green_audit(monkeypatch):
    audit(sound(), *OUT, expect=0)
    monkeypatch.setattr("chaoskube_faults._audit.auditing.predict", None)
    audit(sound(), *OUT, expect=3)
    assert contents("out").keys() == {"baseline.yaml"}


def test_help_takes_no_report_away():
    audit(sound(), "--report-dir", "reports", expect=0)
    before = contents("reports")
    command("audit", "--report-dir", "reports", "--help", expect=0)
    command("report", expect=2)
    assert contents("reports") == before


def test_a_series_is_not_green_until_it_ends():
    series = Series(Path("out"))
    series.keep(Experiment(Path("first.json"), {}), {RESULT_KEY: deviation() | {"verdict": "held"}})
    assert stored("out/result.json")["verdict"] == "inconclusive"
    series.close()
    assert stored("out/result.json")["verdict"] == "held"


@pytest.mark.parametrize("name", sorted(PAGES))
def test_an_edited_report_is_set_aside_and_another_programs_file_is_refused(name):
    edited = []
    for note in (b"one", b"two"):
        command("report", JOURNAL, *OUT, expect=1)
        edited.append(contents("out")[name] + note)
        Path("out", name).write_bytes(edited[-1])
    assert f"was kept as {name}.2.bak" in audit(sound(), *OUT, expect=0)
    assert [contents("out")[f"{name}{suffix}"] for suffix in (".bak", ".2.bak")] == edited

    Path("out", name).write_text("mine")
    for arguments in (["audit", "fleet.yaml"], ["run", "slow-pull"], ["report", JOURNAL]):
        assert "is not a report of chaoskube-faults" in command(*arguments, *OUT, expect=2)
        assert {page: text for page, text in contents("out").items() if page in PAGES} == {name: b"mine"}


def test_reports_without_checksums_as_earlier_releases_wrote_them_are_set_aside_once():
    audit([workload()], "--report-dir", "old")
    shutil.copytree("old", "out", ignore=shutil.ignore_patterns(".*"))
    for _ in range(2):
        audit(sound(), *OUT, expect=0)
    now = contents("out")
    kept = {name.removesuffix(".bak"): text for name, text in now.items() if name.endswith((".bak", "baseline.yaml"))}
    assert kept == contents("old")
    assert b"Nothing breaks" in now["summary.md"]


def test_an_input_is_never_written():
    audit([workload()], *OUT)
    audit(sound("other"), "--report-dir", "other", expect=0)
    before = Path("out/audit.json").stat()
    command("report", "out/audit.json", *OUT, expect=1)
    assert contents("out").keys() >= PAGES
    assert "this command reads it" in command("report", "out/audit.json", "other/audit.json", *OUT, expect=2)
    after = Path("out/audit.json").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    journal = saved(Path("out"), stored(JOURNAL), "result.json")
    assert "this command reads it" in command("report", journal, *OUT, expect=2)
    assert stored(journal) == stored(JOURNAL)


def play(series, note):
    logbook = [{"at": 1, "kind": "note", "text": note}] if note else []
    debrief = {"utc_offset": 0, "acts": [], "logbook": logbook, "unwatched": []}
    series.keep(Experiment(Path("fail_service"), {}), {RESULT_KEY: deviation() | {"debrief": debrief}})
    series.close()


def kept_game_days():
    return [{file.name: file.read_text() for file in kept.iterdir()} for kept in sorted(Path("out").glob("game-day-*"))]


@pytest.mark.parametrize("arguments", [["inject"], ["inject", "nothing"], ["audit", "absent"], ["report", "absent"]])
def test_a_game_day_is_kept_whole_and_the_next_command_says_where(arguments):
    play(Series(Path("out")), "vote answers 503")
    before = {name: content.decode() for name, content in contents("out").items()}
    assert before.keys() == PAGES | {"result.json", "journal-01-fail_service.json"}

    said = command(*arguments, *OUT, expect=2)

    assert kept_game_days() == [before]
    assert f"moved to {next(Path('out').glob('game-day-*'))}," in said
    assert "moved to" not in command(*arguments, *OUT, expect=2)


def test_game_days_that_run_at_once_are_all_kept():
    rounds = {note: Series(Path("out")) for note in ("first note", "second note", "third note")}
    for note, series in rounds.items():
        play(series, note)
    pages = [kept["report.html"] for kept in kept_game_days()] + [Path("out/report.html").read_text()]
    assert [[note for note in rounds if note in page] for page in pages] == [[note] for note in rounds]


def test_a_run_in_which_nothing_was_played_or_noted_is_replaced():
    for _ in range(2):
        play(Series(Path("out")), None)
    assert kept_game_days() == []
