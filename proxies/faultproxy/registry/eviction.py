"""Removes images from a node through its container runtime, as the kubelet's image garbage collection would."""

import asyncio
import re

from chaoskube_shared.registry_rules import EvictionRules

from ..addon import FaultAddon
from .cri import image_status, pull_image, remove_image

_NEEDS_CREDENTIALS = re.compile(r"401 |403 |unauthorized|authorization failed|no basic auth", re.IGNORECASE)


class EvictionAddon(FaultAddon[EvictionRules]):
    rules_type = EvictionRules

    async def on_arm(self, rules: EvictionRules) -> None:
        await asyncio.to_thread(self._evict, rules)

    def _evict(self, rules: EvictionRules) -> None:
        cached = {image: status for image in rules.images if (status := image_status(rules.socket, image))}
        for image, status in cached.items():
            _check_that_it_can_return(image, status, rules)
        for image in cached:
            remove_image(rules.socket, image)
            self.hits.add()


def _check_that_it_can_return(image: str, status: bytes, rules: EvictionRules) -> None:
    """Refuse an image that cannot be pulled again. If the registry cannot be asked, an earlier pull from it must do.

    Only a pull records a digest under the image's own name. `kind load` and the like do not.
    """
    name = re.sub(r"(:[^/@]+)?(@.+)?$", "", image, count=1)
    cause = "its registry cannot be asked for it while a fault is in force there"
    if image.partition("/")[0] not in rules.unasked:
        try:
            return pull_image(rules.socket, image)
        except OSError as error:
            cause = str(error)
            if not _NEEDS_CREDENTIALS.search(cause):
                raise OSError(
                    f"{image} was not removed from the node, because a test pull failed and pods there might not get "
                    f"it back: {cause}"
                ) from error
    if f"{name}@sha256:".encode() not in status:
        raise OSError(
            f"{image} was not removed from the node, because pods there might not get it back. The node has no sign of "
            f"having pulled it, as after `kind load`, and {cause}"
        )
    return None
