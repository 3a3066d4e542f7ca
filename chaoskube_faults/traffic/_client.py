"""Keeps a traffic client running in the cluster for the whole run, and collects what it reports."""

import threading
import time
from collections.abc import Sequence
from typing import TypedDict

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.fault import ActiveFault
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.lifecycle.observer import Availability, Observer
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import ApiError, log, record
from chaoskube_shared import spans
from chaoskube_shared.behaviours.endpoints import EndpointLag
from chaoskube_shared.lines import Line
from chaoskube_shared.traffic import TrafficRules, split_key

from ._departures import Departures
from ._request_log import RequestLog, Summary
from ._target import EVERY_SERVICE
from ._trust import Lagged, MeasurementCheck

_FIRST_ANSWER_SECONDS = 10  # a new Service's rules take a moment to reach the node
_BASELINE_SECONDS = 1.5
_SHOWN_LAGS = 50
_TELLING_SECONDS = 10  # beyond a request's own timeout


class Conditions(TypedDict):
    """This says how well the measurement itself went. docs/traffic.md describes the fields."""

    client_late: float
    slowdown: float
    endpoint_lags: list[float]


class Client(Observer):
    def __init__(
        self, ctx: Context, mechanism: Mechanism, ns: str, title: str, selector: LabelSelector, summary: str
    ) -> None:
        access = ctx.access
        assert isinstance(mechanism.rules, TrafficRules)
        self.rules = mechanism.rules
        self.subject = ns, title
        self._ns = ns
        self._title = title
        self._request_log = RequestLog(self.rules.rate, ctx.run.without_replacements)
        self._lock = threading.Lock()
        self._residue: list[str] | None = None
        self.began = time.time()  # from when its requests count
        self.reported: Summary | None = None  # what the run's reports say, once they are made
        written = mechanism.new_record(access, "requests_succeed", summary)
        self._installation = Installation(
            access, written, self._keep_running, lambda: record.Heartbeat(observing=True), self._hear
        )
        self._started = False
        self._secret_files = mechanism.secret_files
        self._departures = Departures(access.api, ns, title.rpartition("/")[2], selector)

    def start(self) -> None:
        """Start the client, and wait until it knows how the Service answers when nothing is wrong."""
        self._installation.set_up(frozenset(), self._secret_files)
        self._started, self.began = True, time.time()
        self._installation.proxies.wait(
            lambda: self._request_log.answered_from, _FIRST_ANSWER_SECONDS + self.rules.timeout
        )
        if first := self._request_log.answered_from:
            self.began = first  # what failed before it says nothing about the Service
            every_kind = 2 * (1 + len(self.rules.other_paths)) / self.rules.rate  # each path, fresh and kept
            self.await_word_of(self.began + max(_BASELINE_SECONDS, every_kind))
            with self._lock:
                self._request_log.learn_statuses(self.began, self.rules.other_paths)

    def await_word_of(self, moment: float) -> None:
        """Wait until every request that was sent before `moment` has ended."""
        seconds = max(moment - time.time(), 0) + self.rules.timeout + _TELLING_SECONDS
        proxies = self._installation.proxies
        proxies.wait(lambda: self._request_log.covered_until >= moment or proxies.said("ended"), seconds)

    def summary(self, since: float | None, until: float) -> Summary:
        with self._lock:
            return self._request_log.summary(max(since or 0, self.began), until)

    def trusted_summary(self, until: float, faults: Sequence[ActiveFault]) -> Summary:
        """Sum up the run without the failures that a busy machine can explain."""
        trust = self.trust(faults)
        with self._lock:
            return self._request_log.summary(self.began, until, trust.doubt)

    def trust(self, faults: Sequence[ActiveFault]) -> MeasurementCheck:
        departures = [Lagged(one, self._lag_asked(faults, one.deleted)) for one in self._departures.so_far()]
        with self._lock:
            return MeasurementCheck(self.rules, self._request_log.since(self.began), departures)

    @property
    def conditions(self) -> Conditions:
        with self._lock:
            windows = self._request_log.since(self.began)
        return Conditions(
            client_late=max((window.late for window in windows), default=0),
            slowdown=max((window.slowdown for window in windows), default=1),
            endpoint_lags=[round(one.lag, 2) for one in self._departures.so_far()][-_SHOWN_LAGS:],
        )

    @property
    def left_out(self) -> list[str]:
        return sorted(self._request_log.left_out)

    @property
    def statuses(self) -> list[str]:
        keys = (split_key(key) for key in self._request_log.expected if key[-1].isdigit())
        return sorted(f"{status} for {path}" if path else status for path, status in keys)

    @property
    def end_reason(self) -> str | None:
        return next((str(line.reason) for line in self._installation.proxies.said("ending")), None)

    def report(self, since: float | None) -> list[Availability]:
        if not self._started:
            return []
        self.await_word_of(now := time.time())
        self.reported = self.summary(None, now)
        entry = self.entry_for(self.reported)
        with self._lock:
            entry["traffic"] = self._request_log.shown(self.began)
        return [entry]

    def entry_for(self, found: Summary) -> Availability:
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
        )
        if found.uncounted:
            entry["failed_in_replacements"] = found.uncounted
        return entry

    def stop(self) -> list[str]:
        if self._residue is None:
            self._started = False
            self._departures.close()
            self._residue = self._installation.remove().residue
        return self._residue

    def _lag_asked(self, faults: Sequence[ActiveFault], moment: float) -> float:
        for fault in faults:
            rules, began, ended = fault.mechanism.rules, fault.result["began"], fault.result["ended"]
            is_near = fault.mechanism.target_ns in (self._ns, None)
            is_here = is_near and {self._title, EVERY_SERVICE} & {*fault.plan.targets}
            if isinstance(rules, EndpointLag) and is_here and began and began <= moment <= (ended or moment):
                return rules.delay
        return 0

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
                log.debug("The evicted pod that sends the test requests could not be replaced at once: %s", error)
