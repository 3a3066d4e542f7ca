"""The feature gates that change a verdict, with the release of Kubernetes from which each is on by default."""

from .base import Version

ON_SINCE: dict[str, Version] = {
    "PodLifecycleSleepAction": (1, 30),
    "ImageVolume": (1, 35),
    "MaxUnavailableStatefulSet": (1, 37),
}
