"""What the probes and the timeline make of a cluster's numbers and messages."""

import ctypes
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._faults.lifecycle.plan import reservation
from chaoskube_faults._faults.records.conflicts import overlap
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import pulls
from chaoskube_faults._runs.observers.lanes import carve
from chaoskube_faults.termination._overflow import explain, overflows, wrapped


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (30, "does not wrap. Expect Terminating"),
        (9223372036, "overflows once the kubelet adds its 2 minutes. Expect FailedKillPod"),
        (9999999999999999, "wraps to +50 years. Expect Terminating"),
        (99999999999999999, "wraps to -80 years. Expect FailedKillPod"),
        (9223372036854775807, "wraps to -1s. Expect a kill at once"),
        (18446744104, "wraps to +30.3s"),
    ],
)
def test_what_a_grace_period_becomes(seconds, said):
    assert said in explain(seconds)
    assert overflows(seconds) == (seconds != 30)


@given(st.integers(-(2**63), 2**63 - 1))
def test_the_wrap_is_that_of_a_real_64_bit_integer(seconds):
    assert wrapped(seconds) == ctypes.c_int64(seconds * 10**9).value / 10**9


@pytest.mark.parametrize(
    ("times", "queued", "download", "size"),
    [
        ("76ms (20.613s including waiting)", 20.537, 0.076, None),
        ("1m22.5s (1m22.5s including waiting). Image size: 5242880 bytes.", 0, 82.5, 5242880),
        ("900µs (2s including waiting)", 2, 0, None),
    ],
)
def test_a_pull_splits_into_queueing_and_download(times, queued, download, size):
    pull = pulls.finished_pull({"message": f'Successfully pulled image "a:1" in {times}'})
    assert (pull.queued, pull.download, pull.size) == (pytest.approx(queued), pytest.approx(download), size)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("failed to fetch oauth token: unexpected status: 403 Forbidden", "auth"),
        ("429 Too Many Requests - Server message: toomanyrequests", "rate-limit"),
        ("a.test/b:1: not found", "missing"),
        ("unexpected status from HEAD request to https://a.test/v2/b/manifests/1: 502 Bad Gateway", "server"),
        ("unexpected status from HEAD request to https://a.test/v2/b/manifests/denied: 502 Bad Gateway", "server"),
        ("oauth token: unexpected status from GET request to https://a.test/?scope=b: 403 Forbidden", "auth"),
        ('Head "https://a.test/v2/toomanyrequests/manifests/401": dial tcp 10.0.0.1:443: i/o timeout', "network"),
        ("read tcp 127.0.0.1:40429->127.0.0.1:50301: read: connection reset by peer", "network"),
        ("dial tcp: lookup a.test on 10.0.0.2:53: no such host", "network"),
    ],
)
def test_causes_of_failed_pulls(error, cause):
    assert pulls.cause_of(error) == cause


@given(st.lists(st.integers(0, 99), min_size=2, unique=True).map(sorted), st.integers(-9, 109), st.integers(-9, 109))
def test_an_overlay_neither_adds_nor_loses_time(times, begin, end):
    carved = carve([(a, b, "start") for a, b in itertools.pairwise(times)], (begin, end, "queue"))
    assert [start for start, _, _ in carved] + [times[-1]] == [times[0]] + [stop for _, stop, _ in carved]
    queued = sum(stop - start for start, stop, phase in carved if phase == "queue")
    assert queued == max(min(end, times[-1]) - max(begin, times[0]), 0)


@pytest.mark.parametrize(
    ("ns", "selector", "conflict"),
    [("a", "app=web", True), (None, "", True), ("a", "tier=x", True), ("b", "app=web", False), ("a", "app=db", False)],
)
def test_faults_conflict_only_if_they_can_select_one_object(ns, selector, conflict):
    ours, theirs = (
        reservation("grace", "a", LabelSelector.parse("app=web")),
        reservation("grace", ns, LabelSelector.parse(selector)),
    )
    assert overlap(*ours, *theirs) == conflict
