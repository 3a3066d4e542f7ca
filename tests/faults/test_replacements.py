"""What it costs to replace pods so that a fault can begin or end is not held against the workload."""

import math
from types import SimpleNamespace

import pytest

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults.traffic._request_log import RequestLog
from chaoskube_shared.spans import Span
from chaoskube_shared.traffic import Tally, Window


def run_with(*others):
    """A fault replaces pods from 10 to 20, is in force from 21 to 50, and replaces them again until 60."""
    run = Run()
    run.faults = [SimpleNamespace(result={"began": 21, "ended": 50}, replacements=[Span(10, 20), Span(50, 60)])]
    run.faults += [SimpleNamespace(result={"began": began, "ended": ended}, replacements=[]) for began, ended in others]
    return run


@pytest.mark.parametrize(
    ("outage", "counted"),
    [
        ((12, 15), []),
        ((55, 70), []),
        ((12, 30), [(21, 30)]),
        ((5, 15), [(5, 15)]),
        ((30, 55), [(30, 55)]),
        ((61, math.inf), [(61, math.inf)]),
    ],
)
def test_only_an_outage_that_begins_with_a_replacement_is_left_out(outage, counted):
    assert run_with().without_replacements([Span(*outage)]) == counted


def test_it_counts_while_another_fault_is_in_force():
    assert run_with((1, None)).without_replacements([Span(12, 15)]) == [(12, 15)]


def test_the_requests_that_it_cost_are_left_out_too():
    log = RequestLog(10, run_with().without_replacements)
    for at, outcome in ((12, "refused"), (30, "5xx"), (55, "refused")):
        log.add("client", Window(began=at, ended=at + 1, told_at=at, outcomes={outcome: Tally(3, at, at + 0.5)}), at)
    found = log.summary(0, 100)
    assert (dict(found.failures), found.outages, found.requests) == ({"5xx": 3}, [(30, 30.6)], 3)
