"""Runs a proxy as a mitmproxy addon.

In a pod, the record watcher arms and lifts the fault. Under a plain `mitmdump`, the option `fault_rules` arms it at
the start and Ctrl-C ends it.
"""

import gc
import json

from mitmproxy import ctx, exceptions
from mitmproxy.addonmanager import Loader

from chaoskube_shared.lines import Line
from chaoskube_shared.rules import Rules

from .program import Program

_NEVER_IDLE = 30 * 24 * 3600  # mitmproxy takes a stalled or slowly paced transfer for an idle one


class FaultAddon[Spec: Rules](Program[Spec]):
    def load(self, loader: Loader) -> None:
        loader.add_option("fault_rules", str, "", "The fault's rules as JSON, for use outside a cluster.")
        loader.add_option("fault_record", str, "", "The ClusterRole that records the fault, for use in a pod.")
        loader.add_option(
            "fault_index",
            int,
            0,
            "The number of this pod among the fault's proxy pods, from 0. chaoskube-faults sets it.",
        )

    def configure(self, updated: set[str]) -> None:
        if "fault_rules" in updated and ctx.options.fault_rules:
            self._typed_rules()

    async def running(self) -> None:
        ctx.options.update(
            connection_strategy="lazy",
            keep_host_header=True,
            http2=False,  # mitmproxy has back-pressure only on HTTP/1.1
            rawtcp=False,
            tcp_timeout=_NEVER_IDLE,
            flow_detail=0,  # its request log would show signed URLs
        )
        gc.freeze()  # a full collection would otherwise walk all of mitmproxy, and make delays late
        self.start_reporting()
        if ctx.options.fault_record:
            self.start_record_watcher(ctx.options.fault_record, ctx.options.fault_index)
        else:
            await self.put_in_force(self._typed_rules())
            self.emit(Line("armed"))

    async def done(self) -> None:
        await self.stop()

    def _typed_rules(self) -> Spec:
        try:
            if not isinstance(rules := json.loads(ctx.options.fault_rules or "{}"), dict):
                raise ValueError("give a JSON object")
            return self.parse(rules, strict=True)
        except ValueError as error:
            raise exceptions.OptionsError(f"fault_rules={ctx.options.fault_rules}: {error}") from error
