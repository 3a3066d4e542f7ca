"""A Rollout of Argo Rollouts: canary or blue-green, with a pod template of its own or one from its `workloadRef`."""

import copy
from dataclasses import replace
from functools import cached_property

from chaoskube_shared import kube
from chaoskube_shared.kube import Json, Resource

from ..base import Identity
from ..pods import DEFAULT_GRACE_SECONDS
from ..updates import Strategy, Update
from ..workload import Workload
from .deployment import rolling_update

_SCALE_DOWN_DELAY = 30


class Rollout(Workload):
    resource = Resource("argoproj.io/v1alpha1", "rollouts", "Rollout")
    short_name = "ro"
    revision_label = "rollouts-pod-template-hash"
    is_built_in = False
    has_progress_deadline = True

    @property
    def _reference(self) -> Identity | None:
        reference = self.spec.get("workloadRef")
        return Identity(self.ns, reference.get("kind", kube.DEPLOYMENTS.kind), reference["name"]) if reference else None

    @property
    def template_source(self) -> Workload:
        return (self._reference and self.application.workload(self._reference)) or self

    @property
    def takes_over(self) -> Identity | None:
        scales_it_down = self.spec.get("workloadRef", {}).get("scaleDown") in ("onsuccess", "progressively")
        return self._reference if scales_it_down else None

    @property
    def written_selector(self) -> Json:
        return self.spec.get("selector") or self.template_source.spec.get("selector") or {}

    @cached_property
    def update(self) -> Update:
        strategy = self.spec.get("strategy") or {}
        if (blue_green := strategy.get("blueGreen")) is not None:
            update = self._side_by_side(blue_green, "spec.strategy is blueGreen")
            return replace(update, needs_promotion=blue_green.get("autoPromotionEnabled") is False)
        canary = strategy.get("canary") or {}
        update = rolling_update(canary, self.replicas, "spec.strategy.canary")
        if "trafficRouting" in canary:
            update = self._side_by_side(canary, "spec.strategy.canary has trafficRouting")
        pauses = [step["pause"] for step in canary.get("steps", ()) if "pause" in step]
        return replace(update, needs_promotion=any("duration" not in pause for pause in pauses))

    def _side_by_side(self, settings: Json, explanation: str) -> Update:
        """Describe an update that starts all new pods, moves the requests to them, and only then stops the old."""
        delay = settings.get("scaleDownDelaySeconds", _SCALE_DOWN_DELAY)
        return Update(
            strategy=Strategy.ROLLING,
            surge=self.replicas,
            starts_all_first=not settings.get("dynamicStableScale"),
            explanation=explanation,
            old_pods_stay=0 if settings.get("dynamicStableScale") else delay,
        )

    @property
    def limits_field(self) -> str | None:
        return None if "blueGreen" in self.spec.get("strategy", {}) else "spec.strategy.canary"

    def spec_for_update(self, limits: dict[str, int]) -> Json:
        return {"strategy": {"canary": limits}}

    @property
    def is_observed(self) -> bool:
        return bool(self.status.get("observedGeneration") == str(self.raw["metadata"]["generation"]))

    @property
    def is_rolled_out(self) -> bool:
        is_current = self.template_source is self or self.status.get("workloadObservedGeneration") == str(
            self.template_source.raw["metadata"]["generation"]
        )
        return self.is_observed and is_current and self.status.get("phase") == "Healthy"

    def for_a_sandbox(self) -> Json:
        """Return a Deployment with the same limits. A preStop sleep stands for the time that its old pods stay."""
        template = copy.deepcopy(self.pod.raw)
        if stay := self.update.old_pods_stay:
            spec = template["spec"]
            spec["terminationGracePeriodSeconds"] = max(self.pod.grace_seconds, min(stay, DEFAULT_GRACE_SECONDS))
            for container in spec["containers"]:
                pause = {"sleep": {"seconds": min(stay, DEFAULT_GRACE_SECONDS)}}
                container.setdefault("lifecycle", {}).setdefault("preStop", pause)
        limits = {"maxUnavailable": self.update.unavailable, "maxSurge": self.update.surge}
        kept = {key: self.spec[key] for key in ("minReadySeconds", "progressDeadlineSeconds") if key in self.spec}
        return {
            "apiVersion": kube.DEPLOYMENTS.api_version,
            "kind": kube.DEPLOYMENTS.kind,
            "metadata": self.raw["metadata"],
            "spec": {
                "replicas": self.replicas,
                "selector": self.written_selector,
                "strategy": {"rollingUpdate": limits},
                "template": template,
                **kept,
            },
        }
