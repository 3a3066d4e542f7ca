"""What every addon shares: its options, its guardian, and the lines that tell the runner what it hit.

In a pod, the guardian's thread arms and lifts the fault from its record. Under a plain `mitmdump`, the option
`fault_rules` arms it at the start and Ctrl-C ends it.
"""

import asyncio
import gc
import json
import os
import sys
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from mitmproxy import ctx, exceptions
from mitmproxy.addonmanager import Loader

from .guardian import Guardian
from .kube import Api, InClusterApi, Json

_REPORT_SECONDS = 0.25
_DRAIN_SECONDS = 15
_NEVER_IDLE = 30 * 24 * 3600  # mitmproxy takes a stalled or slowly paced transfer for an idle one


class FaultAddon[Rules]:
    def __init__(self) -> None:
        self.api: Api | None = None
        self.fault_name = "standalone"
        self.rules: Rules | None = None  # None unless the fault is in force
        self.hits = 0
        self.lifted = asyncio.Event()
        self._guardian: Guardian | None = None

    # What a fault fills in.

    def parse(self, rules: Json) -> Rules:
        raise NotImplementedError

    async def on_arm(self, rules: Rules) -> None:
        pass

    async def on_lift(self, rules: Rules) -> list[str]:
        """Also called in a successor that was never armed. Returns notes for the user."""
        return []

    def disturbance(self) -> str | None:
        """Why the fault is no longer in force, if something else has changed what it relies on."""
        return None

    def is_busy(self) -> bool:
        return False

    def measurements(self) -> Json:
        return {}

    async def pause(self, seconds: float | None) -> bool:
        """Wait, but not past the fault's end. True if the whole time passed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.lifted.wait(), seconds)
        return not self.lifted.is_set()

    # mitmproxy's hooks.

    def load(self, loader: Loader) -> None:
        loader.add_option("fault_rules", str, "", "The fault's rules as JSON, for use outside a cluster.")
        loader.add_option("fault_record", str, "", "The ClusterRole that records the fault, for use in a pod.")
        loader.add_option("fault_index", int, 0, "Which of the fault's proxies this is.")

    def configure(self, updated: set[str]) -> None:
        if "fault_rules" in updated and ctx.options.fault_rules:
            try:
                self.parse(json.loads(ctx.options.fault_rules))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise exceptions.OptionsError(f"fault_rules={ctx.options.fault_rules}: {error}") from error

    async def running(self) -> None:
        self._loop = asyncio.get_running_loop()
        ctx.options.update(
            connection_strategy="lazy",
            keep_host_header=True,
            http2=False,  # mitmproxy has back-pressure only on HTTP/1.1
            rawtcp=False,
            tcp_timeout=_NEVER_IDLE,
            flow_detail=0,  # its request log would show signed URLs
        )
        gc.freeze()  # a full collection would otherwise walk all of mitmproxy, and make delays late
        self._reporter = asyncio.create_task(self._report())
        if ctx.options.fault_record:
            self.api, self.fault_name = InClusterApi(), ctx.options.fault_record
            self._guardian = Guardian(self.api, self.fault_name, ctx.options.fault_index, self)
            self._thread = threading.Thread(target=self._guard, args=(self._guardian,), daemon=True)
            self._thread.start()
        else:
            await self._arm(json.loads(ctx.options.fault_rules or "{}"))
            self.emit("armed")

    async def done(self) -> None:
        if self._guardian:
            self._guardian.terminated.set()
            await asyncio.to_thread(self._thread.join)
        self.emit("stopped")

    # The guardian's calls, from its thread.

    def arm(self, rules: Json) -> None:
        self._call(self._arm(rules))

    def change(self, rules: Json) -> None:
        self.rules = self.parse(rules)

    def lift(self, rules: Json) -> list[str]:
        self.rules = None
        self._loop.call_soon_threadsafe(self.lifted.set)
        return self._call(self.on_lift(self.parse(rules)))

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.is_busy() and time.monotonic() < deadline:
            time.sleep(0.02)

    def emit(self, event: str, **fields: object) -> None:
        """Every line carries the totals so far, so that a lost one costs nothing."""
        line = {"chaoskube": 1, "event": event, **fields, "totals": {"hits": self.hits, **self.measurements()}}
        sys.stdout.write(json.dumps(line) + "\n")
        sys.stdout.flush()

    def _call[T](self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _arm(self, rules: Json) -> None:
        self.rules = parsed = self.parse(rules)
        await self.on_arm(parsed)

    def _guard(self, guardian: Guardian) -> None:
        try:
            guardian.run()
        except Exception as error:
            # A proxy without its guardian would never end. The restarted container undoes the fault.
            self.emit("ending", reason=f"its proxy failed: {error!r}")
            os._exit(1)

    async def _report(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if (totals := (self.hits, self.measurements())) != reported:
                reported = totals
                self.emit("totals")
