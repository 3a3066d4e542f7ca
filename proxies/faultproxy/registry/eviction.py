"""Removes images from a node through its container runtime, as the kubelet's image garbage collection would."""

import asyncio

from chaoskube_shared.registry_rules import EvictionRules
from chaoskube_shared.stored import Fields, read

from ..addon import FaultAddon
from .cri import has_image, remove_image


class EvictionAddon(FaultAddon[EvictionRules]):
    def parse(self, rules: Fields, *, strict: bool = False) -> EvictionRules:
        return read(EvictionRules, rules, strict=strict)

    async def on_arm(self, rules: EvictionRules) -> None:
        for image in rules.images:
            if await asyncio.to_thread(has_image, rules.socket, image):
                await asyncio.to_thread(remove_image, rules.socket, image)
                self.hits += 1
