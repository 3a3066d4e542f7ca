"""Keeps lists current, with one paged list, then one watch, and a new list only if the watch expires."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from .errors import Trouble
from .gaps import Gap
from .kube import Api, ApiError, Json, Reply, Resource
from .retries import ONCE, RetryLimits, patiently, pause_after
from .spans import Span, merged

PAGE_SIZE = 500
WATCH_SECONDS = 240
RETRY_SECONDS = 0.5
_VIGILANT_WATCH_SECONDS = 30  # a connection that died in silence shows when its watch fails to end
_PING_SECONDS = 1
_SILENCE_SECONDS = 5
_BETWEEN_PINGS = RetryLimits(busy=0, broken=_PING_SECONDS)  # an outage this short could fall between two pings anyway
_SERVER = -1  # in place of a query's index


def without_managed_fields(item: Json) -> Json:
    item["metadata"].pop("managedFields", None)
    return item


@dataclass(frozen=True)
class Query:
    resource: Resource
    ns: str | None = None
    labels: str | None = None
    fields: str | None = None
    keep: Callable[[Json], Json] = without_managed_fields  # what to hold in memory of each object
    listed: bool = True  # if not, a view only tells its listener of each object, and holds none

    @classmethod
    def named(cls, resource: Resource, name: str, ns: str | None = None) -> Self:
        return cls(resource, ns, fields=f"metadata.name={name}")

    def pages(self, api: Api) -> Iterator[Json]:
        token = None
        while True:
            page = api.get(
                self.resource.at(self.ns),
                labelSelector=self.labels,
                fieldSelector=self.fields,
                limit=PAGE_SIZE,
                **{"continue": token},
            )
            page["items"] = [self.adopt(item) for item in page.get("items") or ()]  # 1.30 can leave it out
            yield page
            if not (token := page["metadata"].get("continue")):
                return

    def list(self, api: Api) -> list[Json]:
        return [item for page in self.pages(api) for item in page["items"]]

    def adopt(self, item: Json) -> Json:
        item["kind"] = self.resource.kind  # lists leave it out
        return self.keep(item)


type Listener = Callable[[Json, bool], None]


class View:
    """A view lists several queries on entry, and watches them from the first wait on.

    `listener` hears each version of each object, and whether it is gone. It makes the watches start on entry.
    A `vigilant` view also asks the API server every second whether it is alive, since a watch on one that hangs looks
    just like a quiet one.
    """

    def __init__(self, api: Api, *queries: Query, listener: Listener | None = None, vigilant: bool = False) -> None:
        self._api = api
        self._queries = queries
        self._listener = listener
        self._objects: list[dict[str, Json]] = [{} for _ in queries]
        self._versions = [""] * len(queries)
        self._gaps: dict[int, Gap] = {}  # the latest of each watch
        self._gaps_at_deadline: list[Gap] = []
        self._replies: dict[int, Reply] = {}
        self._lock = threading.RLock()
        self._changed = threading.Event()
        self._closed = threading.Event()
        self._watching = False
        self._vigilant = vigilant
        self._heard = dict.fromkeys([_SERVER, *range(len(queries))], time.time())
        self._silent_since: float | None = None  # of the server
        self._blind: list[Span] = []
        self.has_every_change = True  # even if some came late
        self._unread: deque[tuple[int, Json, bool]] | None = None  # for `every_state`

    def __enter__(self) -> Self:
        for index in range(len(self._queries)):
            self._list(index)
        if self._listener:
            self._start_watching()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for reply in self._replies.values():
                reply.abort()

    @property
    def error(self) -> ApiError | None:
        """Return why the lists may be out of date, or were when the last wait ran out."""
        self._await_watches()
        with self._lock:
            doubts = [gap for gap in self._gaps.values() if gap.is_open and gap.error.status != 410]
            doubts += [gap for gap in self._gaps_at_deadline if gap.is_blind and gap.error.status != 410]
            return doubts[0].error if doubts else None

    def blind_spans(self) -> list[Span]:
        """Return when a change may have been missed, or heard late."""
        self._await_watches()
        with self._lock:
            silence = [Span(self._silent_since, time.time())] if self._silent_since else []
            return merged([*self._blind, *silence, *(gap.span for gap in self._gaps.values() if gap.is_blind)])

    def check_sight(self) -> None:
        def ping() -> None:
            with self._api.open("GET", "/livez", timeout=_SILENCE_SECONDS, patience=ONCE):
                pass

        alive = True
        try:
            patiently(ping, _BETWEEN_PINGS)
        except ApiError as error:
            alive = 0 < error.status < 500
        with self._lock:
            stood_still = time.time() - self._heard[_SERVER] > _PING_SECONDS + _SILENCE_SECONDS  # this process did
            if not alive or stood_still:
                self._silent_since = self._silent_since or self._heard[_SERVER]
            if alive:
                self._heard[_SERVER] = time.time()
                if self._silent_since:
                    self._blind.append(Span(self._silent_since, time.time()))
                    self._silent_since = None

    def lists(self) -> list[list[Json]]:
        with self._lock:
            return [list(objects.values()) for objects in self._objects]

    def states(self, seconds: float, tick: float = 1) -> Iterator[list[list[Json]]]:
        """Yield the lists now, after each change and every `tick`, and a last time when `seconds` have passed."""
        deadline = time.monotonic() + seconds
        while True:
            self._changed.clear()
            began = time.monotonic()
            with self._lock:
                self._gaps_at_deadline = [gap for gap in self._gaps.values() if began >= deadline and gap.is_open]
            yield self.lists()
            if (now := time.monotonic()) >= deadline:
                return
            self._start_watching()
            # A reader that is slow on long lists must leave the watches time to catch up.
            self._closed.wait(min(now - began, tick, deadline - now))
            self._changed.wait(min(tick, deadline - time.monotonic()))

    def every_state(self, seconds: float) -> Iterator[list[list[Json]]]:
        """Yield the lists now and after each single change, for `seconds`. `states` passes over what came and went."""
        deadline = time.monotonic() + seconds
        with self._lock:
            replayed, unread = [dict(objects) for objects in self._objects], deque[tuple[int, Json, bool]]()
            self._unread = unread
        self._start_watching()
        yield [list(objects.values()) for objects in replayed]
        while (left := deadline - time.monotonic()) > 0 or unread:
            if left <= 0:
                self._unread = None
            elif not unread:
                self._changed.wait(min(left, RETRY_SECONDS))
                self._changed.clear()
                continue
            index, item, gone = unread.popleft()
            _keep(replayed[index], item, gone)
            yield [list(objects.values()) for objects in replayed]
        self._unread = None

    def until(self, condition: Callable[..., object], seconds: float) -> bool:
        """Wait for `condition`, which takes one list for each query."""
        return any(condition(*lists) for lists in self.states(seconds))

    def _start_watching(self) -> None:
        if not self._watching:
            self._watching = True
            for index in range(len(self._queries)):
                threading.Thread(target=self._follow, args=(index,), daemon=True).start()
            if self._vigilant:
                self._heard[_SERVER] = time.time()
                threading.Thread(target=self._stay_vigilant, daemon=True).start()

    def _stay_vigilant(self) -> None:
        while not self._closed.wait(_PING_SECONDS):
            self.check_sight()

    def _await_watches(self) -> None:
        """Wait until each watch that has just broken shows whether that mattered."""
        for gap in list(self._gaps.values()):
            while gap.is_undecided and not self._closed.wait(0.02):
                pass

    def _list(self, index: int) -> None:
        found: dict[str, Json] = {}
        for page in self._queries[index].pages(self._api):
            found.update((item["metadata"]["uid"], item) for item in page["items"])
        with self._lock:
            for uid in self._objects[index].keys() - found.keys():
                self._store(index, self._objects[index][uid], gone=True)
            for item in found.values():
                self._store(index, item, gone=False)
        self._versions[index] = page["metadata"]["resourceVersion"]

    def _store(self, index: int, item: Json, *, gone: bool) -> None:
        with self._lock:
            if self._queries[index].listed:
                _keep(self._objects[index], item, gone)
            if (unread := self._unread) is not None:
                unread.append((index, item, gone))
            if self._listener and not self._closed.is_set():
                self._listener(item, gone)
        self._changed.set()

    def _follow(self, index: int) -> None:
        while not self._closed.is_set():
            try:
                if not self._versions[index]:
                    self._list(index)
                self._watch(index)
            except Exception as error:  # whatever it is, a thread that died would leave lists that look current
                if self._closed.is_set():
                    return
                failure = error if isinstance(error, ApiError) else ApiError(0, f"the watch failed: {error!r}")
                gap = self._note_failure(index, failure)
                # A proxy must hear its runner's heartbeat again in time, whatever Retry-After asks.
                self._closed.wait(min(pause_after(failure, gap.failures), _SILENCE_SECONDS))

    def _note_failure(self, index: int, failure: ApiError) -> Gap:
        with self._lock:
            if not (gap := self._gaps.get(index)) or not (gap.is_open or gap.is_undecided):
                if gap and gap.is_blind:
                    self._blind.append(gap.span)
                silent = time.time() - self._heard[index] > self._watch_seconds
                gap = self._gaps[index] = Gap(self._heard[index] if silent else time.time(), failure)
            gap.fail(failure)
            if not failure.trouble:  # such as a version that has expired: only a new list helps
                self._versions[index], self.has_every_change = "", False
            return gap

    @property
    def _watch_seconds(self) -> int:
        return _VIGILANT_WATCH_SECONDS if self._vigilant else WATCH_SECONDS

    def _watch(self, index: int) -> None:
        query = self._queries[index]
        with self._api.open(
            "GET",
            query.resource.at(query.ns),
            timeout=self._watch_seconds + 10,
            patience=ONCE,  # each failure must count towards the gap
            watch="true",
            allowWatchBookmarks="true",
            timeoutSeconds=self._watch_seconds,
            resourceVersion=self._versions[index],
            labelSelector=query.labels,
            fieldSelector=query.fields,
        ) as reply:
            with self._lock:
                if self._closed.is_set():
                    return
                self._replies[index] = reply
                self._heard[index] = time.time()
                if gap := self._gaps.get(index):
                    gap.close()
            try:
                for line in reply.lines():
                    if not line.endswith(b"\n"):
                        raise ApiError(0, "the watch broke off", Trouble.LOST)
                    self._apply(index, json.loads(line))
                self._heard[index] = time.time()
            finally:
                with self._lock:
                    del self._replies[index]

    def _apply(self, index: int, event: Json) -> None:
        item = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(item["code"], item["message"])
        self._versions[index], self._heard[index] = item["metadata"]["resourceVersion"], time.time()
        if event["type"] != "BOOKMARK":
            if gap := self._gaps.get(index):
                gap.hear_change()
            self._store(index, self._queries[index].adopt(item), gone=event["type"] == "DELETED")


def _keep(objects: dict[str, Json], item: Json, gone: bool) -> None:
    if gone:
        objects.pop(item["metadata"]["uid"], None)
    else:
        objects[item["metadata"]["uid"]] = item


def wait_until(api: Api, query: Query, condition: Callable[[list[Json]], object], seconds: float) -> bool:
    with View(api, query) as view:
        return view.until(condition, seconds)
