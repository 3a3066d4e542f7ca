"""Runs the traffic client as a proxy, so that it lives and ends by its record, as a fault does."""

import asyncio
import json
from pathlib import Path

from chaoskube_shared.lines import EndReason, Line
from chaoskube_shared.record import SECRET_FOLDER
from chaoskube_shared.stored import read
from chaoskube_shared.traffic import CONTENT_FILE, Content, TrafficRules

from ..program import Program
from .schedule import Schedule


class TrafficProgram(Program[TrafficRules]):
    rules_type = TrafficRules
    hands_over = True
    _sending: asyncio.Task[None] | None = None

    async def on_arm(self, rules: TrafficRules) -> None:
        file = Path(SECRET_FOLDER, CONTENT_FILE)
        content = read(Content, json.loads(file.read_bytes())) if file.exists() else None
        schedule = Schedule(rules, lambda window: self.emit(Line("requests", window=window)), content)
        self._sending = asyncio.create_task(schedule.run(self.lifted))

    def disturbance(self) -> EndReason | None:
        if self._sending and self._sending.done():
            return EndReason(f"the pod that sends its requests stopped on an error: {self._sending.exception()!r}")
        return None

    def is_busy(self) -> bool:
        return bool(self._sending and not self._sending.done())
