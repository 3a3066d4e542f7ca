"""Which failures a busy machine can explain, and which it cannot."""

import pytest

from chaoskube_faults.traffic._departures import Departure
from chaoskube_faults.traffic._request_log import RequestLog
from chaoskube_faults.traffic._trust import Lagged, MeasurementCheck
from chaoskube_shared.traffic import Tally, TrafficRules, Window

RULES = TrafficRules(address="a", port=80, protocol="http", host="a", timeout=2, max_latency=0.4)


def window(at, *keys, **fields):
    outcomes = {key: Tally(2, at, at + 0.4) for key in keys}
    return Window(began=at, ended=at + 0.5, outcomes=outcomes, told_at=at, **fields)


@pytest.mark.parametrize(
    ("outcome", "at", "lag", "asked", "measured", "reason"),
    [
        # A pod is deleted at 0. One with no pause fails within the lag that was asked for, however busy the machine.
        ("refused", 0.5, 7, 2, {"slowdown": 20, "late": 0.4}, None),
        ("refused", 5.5, 7, 2, {}, "the endpoints lagged by 7"),
        ("refused", 5.5, 2.5, 2, {"slowdown": 20}, "kube-proxy"),
        ("refused", 5.5, 2.5, 2, {}, None),
        ("refused", 60, 7, 2, {"slowdown": 20}, None),
        ("refused", 5.5, 7, 0, {}, None),  # a calm cluster whose endpoints are slow does lose requests
        ("cut in flight", 4, 7, 2, {"slowdown": 20}, None),
        ("5xx", 4, 7, 2, {"slowdown": 20}, None),
        ("timed out", 60, 2, 2, {"late": 0.8}, "was itself stalled"),
        ("timed out", 60, 2, 2, {"slowdown": 20, "slowest": 1.7}, "slowed the server"),
        ("timed out", 60, 2, 2, {"slowdown": 20, "slowest": 0.1}, None),
        ("timed out", 60, 2, 2, {"slowest": 1.7}, None),
        ("too slow", 60, 2, 2, {"late": 0.2}, "was itself stalled"),
        ("too slow", 60, 2, 2, {"slowest": 0.5}, None),
    ],
)
def test_a_failure_is_doubted_only_where_what_was_measured_explains_it(outcome, at, lag, asked, measured, reason):
    log = RequestLog(rate=4)
    log.add("client", window(at, outcome, **measured), at)
    found = log.summary(0, at + 1, MeasurementCheck(RULES, log.since(0), [Lagged(Departure(0, lag), asked)]).doubt)
    assert (found.failed, [reason in doubt for doubt in found.doubts]) == ((0, [True]) if reason else (2, []))


@pytest.mark.parametrize(
    ("stopped", "lag", "asked", "slowdown", "is_doubted"),
    [(0.3, 2, 2, 20, False), (3, 2.5, 2, 20, True), (0, 0.1, 2, 20, True), (3, 2.5, 0, 20, False), (3, 2, 2, 1, False)],
)
def test_a_pass_is_doubted_if_no_pod_stopped_while_it_still_got_requests(stopped, lag, asked, slowdown, is_doubted):
    trust = MeasurementCheck(RULES, [window(0, "ok", slowdown=slowdown)], [Lagged(Departure(0, lag, "pod"), asked)])
    assert bool(trust.doubt_of_a_pass({"pod": stopped})) == is_doubted


def test_each_path_is_judged_by_how_it_answered_at_first():
    log = RequestLog(rate=4)
    log.add("client", window(0, "ok", "/ 404", "/cart ok", "/broken 5xx"), 0)
    log.learn_statuses(0, ["/", "/cart", "/broken"])
    log.add("client", window(0.5, "ok", "/ 404", "/cart 404", "/broken 5xx"), 0.5)
    found = log.summary(0, 1)
    assert (found.requests, found.failures, log.left_out) == (12, {"404 for /cart": 2}, {"/broken"})
