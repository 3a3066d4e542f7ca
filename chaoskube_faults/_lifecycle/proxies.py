"""The runner's ear on a fault's proxies: their pods, and the lines that they log."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from chaoskube_faults._cluster import Api, ApiError, Json, Query, View, kube, objects, record
from chaoskube_faults._cluster.workloads import event_query
from chaoskube_shared.lines import KILLED, Line, Totals
from chaoskube_shared.stored import read
from chaoskube_shared.view import RETRY_SECONDS

from . import log
from .proxy_objects import INDEX_LABEL

_STILL_STARTING = ("ContainerCreating", "PodInitializing")
_SCHEDULING_SECONDS = 20  # an autoscaler has said by then whether it adds a node
_NODE_COMING = ("TriggeredScaleUp", "Nominated")


type Listener = Callable[[str, Line], None]  # takes the container's id


@dataclass
class Proxy:
    """What one container has said."""

    index: int
    pod: str
    container: str
    heard: dict[str, Line] = field(default_factory=dict)  # the latest line of each event
    totals: Totals = field(default_factory=Totals)
    stopped: bool = False  # the container has
    silent: bool = False  # its log has ended


def pods_of(name: str, ns: str) -> Query:
    return Query(kube.PODS, ns, f"{record.FAULT_LABEL}={name},{INDEX_LABEL}")


def index_of(pod: Json) -> int:
    return int(objects.labels_of(pod)[INDEX_LABEL])


def is_running(pod: Json) -> bool:
    return any("running" in status["state"] for status in objects.container_statuses(pod))


class Proxies:
    def __init__(self, api: Api, name: str, ns: str, on_news: Callable[[], None], on_line: Listener) -> None:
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
        self.lost: str | None = None

    def watch(self) -> None:
        queries = pods_of(self._name, self._ns), event_query(self._ns)
        self._view = self._views.enter_context(View(self._api, *queries, listener=self._notice))

    def close(self) -> None:
        self._closed.set()
        self._views.close()

    def all(self) -> list[Proxy]:
        return list(self._containers.copy().values())

    def said(self, event: str) -> list[Line]:
        return [proxy.heard[event] for proxy in self.all() if event in proxy.heard]

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() >= deadline:
                return False
            with self._news:
                self._news.wait(0.1)  # also covers news that came just before this line
        return True

    def obstacle(self) -> str | None:
        """Why a proxy will not start."""
        pods, events = self._view.lists()
        awaited = {event["involvedObject"].get("uid") for event in events if event.get("reason") in _NODE_COMING}
        for pod in pods:
            if problem := self._problem_of(pod, node_coming=pod["metadata"]["uid"] in awaited):
                return f"{objects.title_of(pod)} on {pod['spec'].get('nodeName', 'no node')}: {problem}"
        for event in (event for event in events if event.get("type") == "Warning"):
            fatal = event["reason"] == "FailedCreate" or "hostPath type check failed" in event["message"]
            if fatal and event["involvedObject"]["name"].startswith(f"{self._name}-"):
                return f"{event['reason']}: {event['message']}"
        return None

    def _problem_of(self, pod: Json, *, node_coming: bool) -> str | None:
        if pod["status"].get("phase") == "Failed":
            return f"{pod['status'].get('reason')}: {pod['status'].get('message')}"
        for status in objects.container_statuses(pod):
            if ended := status["state"].get("terminated") or status.get("lastState", {}).get("terminated"):
                return f"it exited with {ended['exitCode']}: {ended.get('message', ended.get('reason', '')).strip()}"
        for state in objects.waiting_states(pod):
            if state.get("reason") not in _STILL_STARTING:
                return f"{state.get('reason')}: {state.get('message')}"
        scheduled = objects.condition_of(pod, "PodScheduled")
        if (
            scheduled.get("status") == "False"
            and not node_coming
            and time.monotonic() - self._began > _SCHEDULING_SECONDS
        ):
            return f"Unschedulable: {scheduled.get('message')}"
        return None

    def _notice(self, item: Json, gone: bool) -> None:
        if item["kind"] == "Pod":
            statuses = objects.container_statuses(item)
            if gone or objects.is_terminating(item):
                self.lost = self.lost or "its proxy pod was deleted"
                self.leaving.add(objects.name_of(item))
            elif any(status["restartCount"] or "terminated" in status["state"] for status in statuses):
                self.lost = self.lost or KILLED
            running = {status["containerID"] for status in statuses if "running" in status["state"] and not gone}
            for proxy in self.all():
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
                    for line in reply.lines():
                        self._hear(proxy, line)
            except ApiError as error:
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
        """Something has changed that the fault's result should show."""
        self._on_news()
        self.wake()

    def wake(self) -> None:
        with self._news:
            self._news.notify_all()
