"""Lists that stay current: one paged list, then one watch, and a new list only if the watch expires."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from .kube import Api, ApiError, Json, Reply, Resource

PAGE_SIZE = 500
WATCH_SECONDS = 240
RETRY_SECONDS = 0.5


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
            page["items"] = [self.adopt(item) for item in page["items"] or ()]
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
    """Several queries, listed on entry and watched from the first wait on.

    `listener` hears each version of each object, and whether it is gone. It makes the watches start on entry.
    """

    def __init__(self, api: Api, *queries: Query, listener: Listener | None = None) -> None:
        self._api = api
        self._queries = queries
        self._listener = listener
        self._objects: list[dict[str, Json]] = [{} for _ in queries]
        self._versions = [""] * len(queries)
        self._errors: dict[int, ApiError] = {}
        self._replies: dict[int, Reply] = {}
        self._lock = threading.RLock()
        self._changed = threading.Event()
        self._closed = threading.Event()
        self._watching = False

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
        """Why the lists may be out of date, if they may be."""
        with self._lock:
            return next(iter(self._errors.values()), None)

    def lists(self) -> list[list[Json]]:
        with self._lock:
            return [list(objects.values()) for objects in self._objects]

    def states(self, seconds: float, tick: float = 1) -> Iterator[list[list[Json]]]:
        """Yield the lists now, after each change and every `tick`, and a last time when `seconds` have passed."""
        deadline = time.monotonic() + seconds
        while True:
            self._changed.clear()
            began = time.monotonic()
            yield self.lists()
            if (now := time.monotonic()) >= deadline:
                return
            self._start_watching()
            # A reader that is slow on long lists must leave the watches time to catch up.
            self._closed.wait(min(now - began, tick, deadline - now))
            self._changed.wait(min(tick, deadline - time.monotonic()))

    def until(self, condition: Callable[..., object], seconds: float) -> bool:
        """Wait for `condition`, which takes one list for each query."""
        return any(condition(*lists) for lists in self.states(seconds))

    def _start_watching(self) -> None:
        if not self._watching:
            self._watching = True
            for index in range(len(self._queries)):
                threading.Thread(target=self._follow, args=(index,), daemon=True).start()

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
            if gone:
                self._objects[index].pop(item["metadata"]["uid"], None)
            else:
                self._objects[index][item["metadata"]["uid"]] = item
            if self._listener and not self._closed.is_set():
                self._listener(item, gone)
        self._changed.set()

    def _follow(self, index: int) -> None:
        while not self._closed.is_set():
            try:
                if not self._versions[index]:
                    self._list(index)
                self._watch(index)
            except ApiError as error:
                self._versions[index] = ""
                if error.status != 410:  # an expired watch loses nothing: the new list makes up for it
                    with self._lock:
                        self._errors[index] = error
                self._closed.wait(RETRY_SECONDS)

    def _watch(self, index: int) -> None:
        query = self._queries[index]
        with self._api.open(
            "GET",
            query.resource.at(query.ns),
            timeout=WATCH_SECONDS + 10,
            watch="true",
            allowWatchBookmarks="true",
            timeoutSeconds=WATCH_SECONDS,
            resourceVersion=self._versions[index],
            labelSelector=query.labels,
            fieldSelector=query.fields,
        ) as reply:
            with self._lock:
                if self._closed.is_set():
                    return
                self._replies[index] = reply
                self._errors.pop(index, None)
            try:
                for line in reply.lines():
                    if not line.endswith(b"\n"):
                        raise ApiError(0, "the watch broke off")
                    self._apply(index, json.loads(line))
            finally:
                with self._lock:
                    del self._replies[index]

    def _apply(self, index: int, event: Json) -> None:
        item = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(item["code"], item["message"])
        self._versions[index] = item["metadata"]["resourceVersion"]
        if event["type"] != "BOOKMARK":
            self._store(index, self._queries[index].adopt(item), gone=event["type"] == "DELETED")


def wait_until(api: Api, query: Query, condition: Callable[[list[Json]], object], seconds: float) -> bool:
    with View(api, query) as view:
        return view.until(condition, seconds)
