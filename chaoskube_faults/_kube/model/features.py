"""The feature gates that change a verdict. One that concerns a single kind is in that kind's adapter."""

from typing import NamedTuple

from .base import Version


class FeatureGate(NamedTuple):
    name: str
    on_since: Version  # the release of Kubernetes from which it is on by default

    def __str__(self) -> str:
        return self.name


SLEEP_ACTION = FeatureGate("PodLifecycleSleepAction", on_since=(1, 30))
IMAGE_VOLUME = FeatureGate("ImageVolume", on_since=(1, 35))
