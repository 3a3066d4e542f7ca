"""Removes images from a node through its container runtime, as the kubelet's image garbage collection would."""

import asyncio

from ..base import FaultAddon
from ..kube import Json
from .cri import has_image, remove_image


class EvictionAddon(FaultAddon[Json]):
    def parse(self, rules: Json) -> Json:
        return rules

    async def on_arm(self, rules: Json) -> None:
        for image in rules["images"]:
            if await asyncio.to_thread(has_image, rules["socket"], image):
                await asyncio.to_thread(remove_image, rules["socket"], image)
                self.hits += 1
