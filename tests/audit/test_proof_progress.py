"""What a proof says while it runs."""

import io

import pytest
from rich.console import Console

from chaoskube_faults._audit.proofs.progress import Progress, Task
from chaoskube_faults._cli.output import proof_progress


class Watched:
    def __init__(self, *shares):
        self.now, self.lines = 100.0, []
        self.progress = Progress(self.lines.append, self.lines.append, lambda: self.now)
        self.tasks = [Task("Replaying", "rollout", 3, 20, share) for share in shares]
        self.progress.expect(self.tasks)


def test_it_says_what_runs_and_how_each_sandbox_ended():
    watched = Watched(0.5, 0.5)
    for task in reversed(watched.tasks):
        watched.progress.begin(task)
        watched.now += 20
    watched.tasks[0].verdicts = 1
    watched.progress.show()
    watched.progress.end(watched.tasks[1], ["held", "deviated", "held"])
    first, second, status, ended = watched.lines
    assert (first, second) == ("[1/2] Replaying rollout on 3 workloads", "[2/2] Replaying rollout on 3 workloads")
    assert status.endswith(" left. rollout: 1 of 3 workloads done; rollout: starting a test cluster")
    assert ended == "[1/2] Finished rollout in 40s: 1 deviated, 2 held"


def test_the_time_left_follows_the_pace_of_the_machine():
    watched = Watched(1, 1)
    progress, usual = watched.progress, watched.tasks[0].usual_seconds
    assert progress.seconds_left() == 2 * usual == 2 * Watched(0.5, 0.5).progress.seconds_left()
    progress.begin(watched.tasks[0])
    watched.now += usual / 2
    assert progress.seconds_left() == pytest.approx(1.5 * usual)
    watched.now += 3 * usual
    progress.end(watched.tasks[0], [])
    assert 2 * usual < progress.seconds_left() < 3.5 * usual


def shown(monkeypatch, *, is_terminal):
    """Return what two minutes of a status that changes each second leave on stderr."""
    console = Console(file=io.StringIO(), force_terminal=is_terminal, width=40, _environ={"TERM": "xterm"})
    monkeypatch.setattr(proof_progress, "errors", console)
    status = proof_progress.Status(lambda: second)
    for second in range(120):
        status.show(f"{second} {'long ' * 20}")
    status.show("")
    return console.file.getvalue()


def test_a_log_gets_a_plain_line_twice_a_minute(monkeypatch):
    text = shown(monkeypatch, is_terminal=False)
    assert [line.split()[0] for line in text.splitlines()] == ["5", "35", "65", "95"]
    assert not {"\x1b", "\r"} & set(text)


def test_a_terminal_gets_one_line_that_fits_and_is_cleared(monkeypatch):
    *states, last = shown(monkeypatch, is_terminal=True).split("\x1b[2K")
    assert len(states) > 100
    assert all(len(state.strip("\r")) < 40 and "\n" not in state for state in states)
    assert not last.strip("\r")
