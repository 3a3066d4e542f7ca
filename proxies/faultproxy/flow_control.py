"""Adds a priority level that serves nothing, proves that it holds a request, and counts what the API server queues."""

import asyncio
import csv
import time
from contextlib import suppress

from chaoskube_shared.changes import Changes
from chaoskube_shared.flow_control import PRIORITY_LEVELS_DUMP, TRIAL_PATH
from chaoskube_shared.kube import PRIORITY_LEVELS, Api, ApiError
from chaoskube_shared.retries import ONCE

from .changes import ChangesProgram

_CONFIRM_SECONDS = 10
_COUNT_SECONDS = 0.5
_ANSWER_SECONDS = 3
_POLL_SECONDS = 0.05
_NOT_SERVED = ("WaitingRequests", "RejectedRequests")  # those that timed out or were cancelled count as rejected


class FlowControlProgram(ChangesProgram):
    _counter: asyncio.Task[None] | None = None

    async def on_arm(self, rules: Changes) -> None:
        assert self.api
        await super().on_arm(rules)
        await asyncio.to_thread(_confirm, self.api)
        await asyncio.to_thread(self._count, self.api)
        self._counter = asyncio.create_task(self._keep_counting(self.api))

    async def on_lift(self, rules: Changes) -> list[str]:
        assert self.api
        with suppress(ApiError):  # undo goes on, and what still waits then times out
            await asyncio.to_thread(self._serve_the_queue, self.api)
        return []

    def _serve_the_queue(self, api: Api) -> None:
        """Give the level a share before it goes, or else its requests would hang on past the fault's end."""
        self._count(api)
        share = {"spec": {"limited": {"nominalConcurrencyShares": 1}}}
        api.patch(PRIORITY_LEVELS.at(name=self.fault_name), share, patience=ONCE, timeout=_ANSWER_SECONDS)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while self._figures(api)["WaitingRequests"] and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    async def _keep_counting(self, api: Api) -> None:
        while await self.pause(_COUNT_SECONDS):
            with suppress(ApiError):  # the server's figures only grow, so the next look makes up for it
                await asyncio.to_thread(self._count, api)

    def _count(self, api: Api) -> None:
        """Keep the highest count. Each API server has its own, and each look may reach another."""
        without_the_trial = sum(self._figures(api).values()) - 1
        self.hits.count = max(self.hits.count, without_the_trial)

    def _figures(self, api: Api) -> dict[str, int]:
        """Return how many requests wait at the fault's level, and how many have left it unserved."""
        with api.open("GET", PRIORITY_LEVELS_DUMP, patience=ONCE, timeout=_ANSWER_SECONDS) as reply:
            levels = csv.DictReader(reply.read().decode().splitlines(), skipinitialspace=True)
        ours = next((level for level in levels if level["PriorityLevelName"] == self.fault_name), {})
        return {column: int(ours.get(column, 0)) for column in _NOT_SERVED}


def _confirm(api: Api) -> None:
    """Send a request that the fault selects, until one is queued. It waits for a quarter of its timeout."""
    deadline = time.monotonic() + _CONFIRM_SECONDS
    while time.monotonic() < deadline:
        try:
            api.get(f"{TRIAL_PATH}?timeout=1s", patience=ONCE)
        except ApiError as error:
            if error.status == 429:
                return
        time.sleep(_POLL_SECONDS)  # what the API server has loaded cannot be watched
    raise OSError(
        f"the API server did not queue a request within {_CONFIRM_SECONDS} s. "
        "It needs API Priority and Fairness, which --enable-priority-and-fairness=false turns off"
    )
