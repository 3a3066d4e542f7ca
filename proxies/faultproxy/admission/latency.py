"""A webhook of our own that answers late, never, with an error or with a denial."""

from mitmproxy import http

from ..kube import Json
from .behaviour import Behaviour, answer

_LONGEST_TIMEOUT = 30


class Latency(Behaviour):
    async def handle(self, flow: http.HTTPFlow, review: Json) -> None:
        outcome = self.rules.get("outcome", "allow") if self.chooses() else None
        if outcome == "hang":
            self.addon.hits += 1
            await self.addon.pause(_LONGEST_TIMEOUT + 5)
        elif outcome:
            await self.hold_up(flow)
        if self.addon.rules and outcome == "error":
            flow.response = http.Response.make(500, "injected by chaoskube-faults")
        else:
            denied = self.addon.rules and outcome == "deny"
            flow.response = answer(review, denial="injected by chaoskube-faults" if denied else None)
