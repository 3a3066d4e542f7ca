"""Follows a fault's proxies for the runner: their pods, and the lines that they log."""

import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from chaoskube_faults._faults import log
from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, objects, record
from chaoskube_faults._kube.workloads import event_query
from chaoskube_shared.lines import KILLED, EndReason, Line, ProxyEvent, Totals
from chaoskube_shared.stored import read
from chaoskube_shared.view import RETRY_SECONDS

from .obstacles import problem_of
from .proxy_objects import INDEX_LABEL

_SCHEDULING_SECONDS = 20  # an autoscaler has said by then whether it adds a node
_NODE_COMING = ("TriggeredScaleUp", "Nominated")


type LineListener = Callable[[str, Line], None]  # takes the container's id


@dataclass
class Proxy:
    """This holds what one container has said."""

    index: int
    pod: str
    container: str
    heard: dict[ProxyEvent, Line] = field(default_factory=dict)  # the latest line of each event
    totals: Totals = field(default_factory=Totals)
    stopped: bool = False  # the container has
    silent: bool = False  # its log has ended
    cut_off: bool = False  # its log broke, and is not open again yet


def pods_of(name: str, ns: str) -> Query:
    return Query(kube.PODS, ns, f"{record.FAULT_LABEL}={name},{INDEX_LABEL}")


def index_of(pod: Json) -> int:
    return int(objects.labels_of(pod)[INDEX_LABEL])


def is_running(pod: Json) -> bool:
    return any("running" in status["state"] for status in objects.container_statuses(pod))


class Proxies:
    def __init__(self, api: Api, name: str, ns: str, on_news: Callable[[], None], on_line: LineListener) -> None:
        self._api = api
        self._name = name
        self._ns = ns
        self._on_news = on_news
        self._on_line = on_line
        self.leaving: set[str] = set()  # the pods that were told to stop
        self._containers: dict[str, Proxy] = {}
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._views = ExitStack()
        self._began = time.monotonic()
        self._lost: dict[int, EndReason] = {}
        self._rejected: dict[str, Json] = {}  # by name, since a DaemonSet deletes such a pod at once
        self.left_out: set[int] = set()  # what becomes of these is of no account

    def watch(self) -> None:
        queries = pods_of(self._name, self._ns), event_query(self._ns)
        self._view = self._views.enter_context(View(self._api, *queries, listener=self._notice))

    def close(self) -> None:
        self._closed.set()
        self._views.close()

    def all(self) -> list[Proxy]:
        return [proxy for proxy in self._containers.copy().values() if proxy.index not in self.left_out]

    def said(self, event: ProxyEvent) -> list[Line]:
        return [proxy.heard[event] for proxy in self.all() if event in proxy.heard]

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() >= deadline:
                return False
            with self._news:
                self._news.wait(0.1)  # also covers news that came just before this line
        return True

    @property
    def lost(self) -> EndReason | None:
        """Return what became of the first proxy that died."""
        return next((cause for index, cause in self._lost.copy().items() if index not in self.left_out), None)

    def obstacles(self) -> dict[int, str]:
        """Return why each proxy that is stuck will not start, by its index."""
        pods, events = self._view.lists()
        awaited = {event["involvedObject"].get("uid") for event in events if event.get("reason") in _NODE_COMING}
        found: dict[int, str] = {}
        for event in (event for event in events if event.get("type") == "Warning"):
            fatal = event["reason"] == "FailedCreate" or "hostPath type check failed" in event["message"]
            if fatal and (ours := re.match(rf"{self._name}-(\d+)\b", event["involvedObject"]["name"])):
                found[int(ours[1])] = f"{event['reason']}: {event['message']}"
        for pod in (*self._rejected.copy().values(), *pods):
            if problem := problem_of(pod) or self._why_unscheduled(pod, awaited):
                found[index_of(pod)] = f"its pod on {pod['spec'].get('nodeName', 'no node')}: {problem}"
        return {index: obstacle for index, obstacle in found.items() if index not in self.left_out}

    def _why_unscheduled(self, pod: Json, awaiting_a_node: set[str]) -> str | None:
        scheduled = objects.condition_of(pod, "PodScheduled")
        overdue = time.monotonic() - self._began > _SCHEDULING_SECONDS
        if scheduled.get("status") == "False" and overdue and pod["metadata"]["uid"] not in awaiting_a_node:
            return f"Unschedulable: {scheduled.get('message')}"
        return None

    def _was_rejected(self, pod: Json) -> bool:
        """Tell whether a kubelet turned away a proxy that has never run, as a full node does."""
        has_run = any(proxy.index == index_of(pod) for proxy in self._containers.copy().values())
        return pod["status"].get("phase") == "Failed" and "reason" in pod["status"] and not has_run

    def _notice(self, item: Json, gone: bool) -> None:
        if item["kind"] == "Pod":
            statuses = objects.container_statuses(item)
            if self._was_rejected(item):
                self._rejected[objects.name_of(item)] = item
            elif gone or objects.is_terminating(item):
                self._lost.setdefault(index_of(item), EndReason("its proxy pod was deleted"))
                self.leaving.add(objects.name_of(item))
            elif any(status["restartCount"] or "terminated" in status["state"] for status in statuses):
                self._lost.setdefault(index_of(item), KILLED)
            running = {status["containerID"] for status in statuses if "running" in status["state"] and not gone}
            for proxy in self._containers.copy().values():
                if proxy.pod == objects.name_of(item) and proxy.container not in running:
                    proxy.stopped = True
            for status in statuses:
                if "running" in status["state"] and status["containerID"] not in self._containers:
                    proxy = Proxy(index_of(item), objects.name_of(item), status["containerID"])
                    self._containers[proxy.container] = proxy
                    threading.Thread(target=self._follow, args=(proxy,), daemon=True).start()
        self.announce()

    def _follow(self, proxy: Proxy) -> None:
        while not self._closed.is_set() and "stopped" not in proxy.heard:
            try:
                with self._api.open(
                    "GET", kube.PODS.at(self._ns, proxy.pod, "log"), timeout=3600, follow="true", container="proxy"
                ) as reply:
                    proxy.cut_off = False
                    for line in reply.lines():
                        self._hear(proxy, line)
            except ApiError as error:
                proxy.cut_off = bool(error.trouble)
                proxy.heard["unreadable"] = Line("unreadable", error=str(error))
                if error.status == 404:
                    break
            else:
                if proxy.stopped:  # the log that we would get next is a successor's
                    break
            self._closed.wait(RETRY_SECONDS)
        proxy.silent = True
        self.announce()

    def _hear(self, proxy: Proxy, text: bytes) -> None:
        try:
            line = read(Line, json.loads(text))
        except ValueError:  # one of mitmproxy's own lines
            return
        log.debug("%s: %s", proxy.pod, text.decode().rstrip())
        proxy.heard[line.event] = line
        self._on_line(proxy.container, line)
        if line.totals.hits >= proxy.totals.hits:  # a log that is read again starts over
            proxy.totals = line.totals
        self.announce()

    def announce(self) -> None:
        """Pass on that something has changed which the fault's result should show."""
        self._on_news()
        self.wake()

    def wake(self) -> None:
        with self._news:
            self._news.notify_all()
