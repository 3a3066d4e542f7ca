"""Keeps a traffic client running in the cluster for the whole run, and collects what it reports."""

import threading
import time

from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.lifecycle.observer import Availability, Observer
from chaoskube_faults._faults.records.base_run import ClusterAccess
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._kube import ApiError, log, record
from chaoskube_shared import spans
from chaoskube_shared.lines import Line
from chaoskube_shared.traffic import TrafficRules

from ._request_log import RequestLog, Summary

_FIRST_ANSWER_SECONDS = 10  # a new Service's rules take a moment to reach the node
_BASELINE_SECONDS = 1.5
_TELLING_SECONDS = 10  # beyond a request's own timeout


class Client(Observer):
    def __init__(self, access: ClusterAccess, mechanism: Mechanism, ns: str, title: str, summary: str) -> None:
        assert isinstance(mechanism.rules, TrafficRules)
        self.rules = mechanism.rules
        self.subject = ns, title
        self._ns = ns
        self._title = title
        self._request_log = RequestLog(self.rules.rate)
        self._lock = threading.Lock()
        self._residue: list[str] | None = None
        self.began = time.time()  # from when its requests count
        written = mechanism.new_record(access, "requests_succeed", summary)
        self._installation = Installation(
            access, written, self._keep_running, lambda: record.Heartbeat(observing=True), self._hear
        )
        self._started = False

    def start(self) -> None:
        """Start the client, and wait until it knows how the Service answers when nothing is wrong."""
        self._installation.set_up(frozenset(), {})
        self._started, self.began = True, time.time()
        self._installation.proxies.wait(lambda: self._request_log.answered_from, _FIRST_ANSWER_SECONDS)
        if first := self._request_log.answered_from:
            self.began = first  # what failed before it says nothing about the Service
            self.await_word_of(self.began + _BASELINE_SECONDS)
            with self._lock:
                self._request_log.learn_statuses(self.began)

    def await_word_of(self, moment: float) -> None:
        """Wait until every request that was sent before `moment` has ended."""
        seconds = max(moment - time.time(), 0) + self.rules.timeout + _TELLING_SECONDS
        proxies = self._installation.proxies
        proxies.wait(lambda: self._request_log.covered_until >= moment or proxies.said("ended"), seconds)

    def summary(self, since: float | None, until: float) -> Summary:
        with self._lock:
            return self._request_log.summary(max(since or 0, self.began), until)

    @property
    def statuses(self) -> list[str]:
        return sorted(status for status in self._request_log.expected if status[-1].isdigit())

    @property
    def end_reason(self) -> str | None:
        return next((str(line.reason) for line in self._installation.proxies.said("ending")), None)

    def report(self, since: float | None) -> list[Availability]:
        if not self._started:
            return []
        self.await_word_of(now := time.time())
        found = self.summary(None, now)
        with self._lock:
            points = self._request_log.shown(self.began)
        entry = Availability(
            namespace=self._ns,
            name=self._title,
            outage_seconds=round(spans.total(found.outages), 3),
            outages=found.outages,
            blind=found.blind,
            requests=found.requests,
            failed=found.failed,
            failed_share=round(found.failed_share, 4),
            failures=dict(found.failures.most_common()),
            traffic=points,
        )
        return [entry]

    def stop(self) -> list[str]:
        if self._residue is None:
            self._started = False
            self._residue = self._installation.remove().residue
        return self._residue

    def _hear(self, container: str, line: Line) -> None:
        if line.window:
            with self._lock:
                self._request_log.add(container, line.window, time.time())

    def _keep_running(self) -> None:
        """Replace an evicted client at once, where its Job would wait 10 s.

        The old one sends until the new one does.
        """
        if self._started and not self.end_reason:
            try:
                self._installation.replace_leaving_proxy()
            except ApiError as error:  # the Job still replaces it, and the gap shows as blind
                log.debug("The traffic client was not replaced: %s", error)
