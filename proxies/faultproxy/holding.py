"""Puts a finalizer on the selected objects as they appear, and takes it off once a deletion has waited long enough.

It watches, and is no webhook: a create that a webhook had changed could still be stored after undo has looked.
"""

import asyncio
import threading
import time

from chaoskube_shared.finalizers import HOLDABLE, Holds, add_finalizer, carries, finalizer_of, remove_finalizer
from chaoskube_shared.kube import Api, ApiError, Json
from chaoskube_shared.lines import EndReason, Hit, Line, Totals
from chaoskube_shared.objects import controller_of, is_terminating, name_of
from chaoskube_shared.samples import Samples
from chaoskube_shared.view import RETRY_SECONDS, Query, View

from .program import Program


class HoldingProgram(Program[Holds]):
    rules_type = Holds

    def __init__(self) -> None:
        super().__init__()
        self._worker: threading.Thread | None = None
        self._deleted_at: dict[str, float] = {}
        self._released: set[str] = set()
        self._delays = Samples()

    async def on_arm(self, rules: Holds) -> None:
        assert self.api
        view = View(self.api, *(Query(HOLDABLE[plural], rules.ns, rules.labels) for plural in rules.resources))
        await asyncio.to_thread(view.__enter__)
        await asyncio.to_thread(self._tend, self.api, rules, view.lists())
        self._worker = threading.Thread(target=self._work, args=(self.api, view), daemon=True)
        self._worker.start()

    async def on_lift(self, rules: Holds) -> list[str]:
        if self._worker:  # undo must not run beside a last write of ours
            await asyncio.to_thread(self._worker.join)
        return []

    def disturbance(self) -> EndReason | None:
        return EndReason("its proxy has a bug") if self._worker and not self._worker.is_alive() else None

    def totals(self) -> Totals:
        return Totals(hits=self.hits.count, hit_on=self.hits.subjects, delay=self._delays.summary())

    def _work(self, api: Api, view: View) -> None:
        for lists in view.states(float("inf"), tick=0.1):
            if not (rules := self.rules):
                return view.close()
            try:
                self._tend(api, rules, lists)
            except ApiError as error:
                self.emit(Line("retrying", error=str(error)))
                time.sleep(RETRY_SECONDS)
        return None

    def _tend(self, api: Api, rules: Holds, lists: list[list[Json]]) -> None:
        finalizer = finalizer_of(self.fault_name)
        for plural, items in zip(rules.resources, lists, strict=True):
            for item in items:
                if not is_terminating(item) and not carries(item, finalizer):
                    add_finalizer(api, HOLDABLE[plural], item, finalizer)
                elif is_terminating(item) and carries(item, finalizer) and self._is_due(item, rules):
                    remove_finalizer(api, HOLDABLE[plural], item, finalizer)
                    self._released.add(uid := item["metadata"]["uid"])
                    self._delays.add(time.monotonic() - self._deleted_at[uid])

    def _is_due(self, item: Json, rules: Holds) -> bool:
        if (uid := item["metadata"]["uid"]) not in self._deleted_at:
            self._deleted_at[uid] = time.monotonic()
            maker = controller_of(item) if item["kind"] == "Pod" else None
            self.hits.add(Hit(item["kind"], rules.ns, maker["name"] if maker else name_of(item)))
        waited = time.monotonic() - self._deleted_at[uid]
        return rules.delay is not None and waited >= rules.delay and uid not in self._released
