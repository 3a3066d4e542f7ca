"""Holds what every proxy shares: its rules in force, its record watcher, and the lines that tell what it hit.

The record watcher has a thread of its own, so that a fault ends even while the event loop is busy.
"""

import asyncio
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from chaoskube_shared.kube import Api, InClusterApi
from chaoskube_shared.lines import EndReason, HitCounter, Line, Totals
from chaoskube_shared.rules import Rules
from chaoskube_shared.stored import Fields, read

from .record_watcher import RecordWatcher

_REPORT_SECONDS = 0.25
_DRAIN_SECONDS = 15


class Program[Spec: Rules]:
    rules_type: type[Spec]
    hands_over = False  # a successor carries on, where a fault's would undo

    def __init__(self) -> None:
        self.api: Api | None = None
        self.fault_name = "standalone"
        self.rules: Spec | None = None  # None unless the fault is in force
        self.hits = HitCounter()
        self.lifted = asyncio.Event()
        self._record_watcher: RecordWatcher | None = None

    # What a mechanism fills in.

    def parse(self, rules: Fields, *, strict: bool = False) -> Spec:
        return read(self.rules_type, rules, strict=strict)

    async def on_arm(self, rules: Spec) -> None:
        pass

    async def on_change(self, rules: Spec) -> None:
        """Do what a change of rules needs at once. All else reads `self.rules` each time."""

    async def on_lift(self, rules: Spec) -> list[str]:
        """End the fault, and return notes for the user. This is also called in a successor that was never armed."""
        return []

    def disturbance(self) -> EndReason | None:
        """Return why the fault is no longer in force, if something else has changed what it relies on."""
        return None

    def is_busy(self) -> bool:
        return False

    def totals(self) -> Totals:
        return Totals(hits=self.hits.count)

    async def pause(self, seconds: float | None) -> bool:
        """Wait, but not past the fault's end. Return whether the whole time passed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.lifted.wait(), seconds)
        return not self.lifted.is_set()

    # Its life.

    def main(self) -> None:
        """Run a proxy that needs no mitmproxy. Its arguments are its record's name and its index."""

        async def serve() -> None:
            terminated = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
            self.start_reporting()
            self.start_record_watcher(sys.argv[1], int(sys.argv[2]))
            await terminated.wait()
            await self.stop()

        asyncio.run(serve())

    def start_reporting(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._reporter = asyncio.create_task(self._report())

    def start_record_watcher(self, name: str, index: int) -> None:
        self.api, self.fault_name = InClusterApi(), name
        self._record_watcher = RecordWatcher(self.api, name, index, self)
        self._thread = threading.Thread(target=self._guard, args=(self._record_watcher,), daemon=True)
        self._thread.start()

    async def put_in_force(self, rules: Spec) -> None:
        self.rules = rules
        await self.on_arm(rules)

    async def stop(self) -> None:
        if self._record_watcher:
            self._record_watcher.terminated.set()
            await asyncio.to_thread(self._thread.join)
        self.emit(Line("stopped"))

    # The record watcher's calls, from its thread.

    def arm(self, rules: Fields) -> None:
        self._call(self.put_in_force(self.parse(rules)))

    def change(self, rules: Fields) -> None:
        changed = self.parse(rules)
        self._call(self.on_change(changed))
        self.rules = changed

    def lift(self, rules: Fields) -> list[str]:
        self.rules = None
        self._loop.call_soon_threadsafe(self.lifted.set)
        return self._call(self.on_lift(self.parse(rules)))

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.is_busy() and time.monotonic() < deadline:
            time.sleep(0.02)

    def emit(self, line: Line) -> None:
        try:
            line = replace(line, totals=self.totals())
        except Exception:  # a measurement must not stand in the way of undo
            traceback.print_exc()
        sys.stdout.write(json.dumps({"chaoskube": 1, **asdict(line)}) + "\n")
        sys.stdout.flush()

    def _call[T](self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _guard(self, record_watcher: RecordWatcher) -> None:
        try:
            record_watcher.run()
        except Exception as error:
            # A proxy without its record watcher would never end. The restarted container undoes the fault.
            self.emit(Line("ending", reason=EndReason(f"its proxy failed: {error!r}")))
            os._exit(1)

    async def _report(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if (totals := self.totals()) != reported:
                reported = totals
                self.emit(Line("totals"))
