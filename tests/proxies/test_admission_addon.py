"""The admission addon under a plain `mitmdump -s`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from support.commands import ROOT
from support.mitmdump import admission_proxy

pytestmark = pytest.mark.tools


def test_each_call_waits_and_gets_its_own_answer(tmp_path):
    def call(uid):
        began, review = time.monotonic(), {"apiVersion": "admission.k8s.io/v1", "request": {"uid": uid}}
        answer = urllib3.request("POST", f"http://127.0.0.1:{proxy.port}/", json=review, timeout=60).json()
        return answer["response"], began, time.monotonic()

    with admission_proxy({"delay": "2s"}, tmp_path) as proxy, ThreadPoolExecutor(8) as pool:
        answers, began, ended = zip(*pool.map(call, range(8)), strict=True)
        assert urllib3.request("POST", f"http://127.0.0.1:{proxy.port}/", body="{").status == 400
        assert proxy.stop()["hits"] == 8
    assert list(answers) == [{"uid": uid, "allowed": True} for uid in range(8)]
    assert min(end - start for start, end in zip(began, ended, strict=True)) >= 2


def review(proxy, **request):
    content = {"apiVersion": "admission.k8s.io/v1", "request": {"uid": "1", **request}}
    return urllib3.request("POST", f"http://127.0.0.1:{proxy.port}/", json=content, timeout=60)


def test_rules_take_units_as_the_actions_do(tmp_path):
    with admission_proxy({"outcome": "deny", "share": "50%"}, tmp_path) as proxy:
        assert 10 < sum(review(proxy).json()["response"]["allowed"] for _ in range(40)) < 30


def test_a_bug_in_a_behaviour_is_logged_and_is_not_blamed_on_the_caller(tmp_path):
    with admission_proxy({"behaviour": "grace", "seconds": 1}, tmp_path) as proxy:
        answer = review(proxy, object={"data": "open-sesame"})  # it expects a pod
        proxy.stop()
    assert (answer.status, b"chaoskube-faults has a bug: KeyError" in answer.data) == (500, True)
    assert '"event": "bug"' in proxy.log
    assert "open-sesame" not in proxy.log


def test_a_caller_that_does_not_know_the_path_gets_nothing_done(tmp_path):
    with admission_proxy({"path_prefix": "/unguessable"}, tmp_path) as proxy:
        assert not review(proxy).json()["response"]["allowed"]
        assert proxy.stop()["hits"] == 0


COUNTING_HOOKS = """
import gc, weakref

calls = weakref.WeakSet()

def request(flow):
    calls.add(flow)
    gc.collect(1)  # as while it waits: the call is now old

def response(flow):
    flow.response.headers["Calls-Kept"] = str(len(calls))
"""


def test_an_answered_call_is_freed_without_a_full_collection(tmp_path, monkeypatch):
    entry = "proxies/admission_addon.py"
    (tmp_path / "proxies").mkdir()
    (tmp_path / entry).write_text((ROOT / entry).read_text() + COUNTING_HOOKS)
    monkeypatch.setattr("support.mitmdump.ROOT", tmp_path)
    with admission_proxy({}, tmp_path) as proxy:
        assert max(int(review(proxy).headers["Calls-Kept"]) for _ in range(30)) <= 3
