"""A Pod that no controller made, and so none replaces."""

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from ..workload import Workload


class BarePod(Workload):
    resource = kube.PODS
    short_name = "po"
    template_path = ()
    is_controller = False
    has_a_label_selector = False
    is_a_single_pod = True

    @property
    def is_job(self) -> bool:
        return bool(self.spec.get("restartPolicy", "Always") != "Always")

    @property
    def written_selector(self) -> Json:
        return {"matchLabels": self.labels}

    def for_a_sandbox(self) -> Json:
        """Return a controller of one pod, which stands for the person who would create it again."""
        own = {"chaoskube-faults/pod": self.name[:63].rstrip("-.")}
        template = {"metadata": {"labels": self.labels | own, "annotations": self.annotations}, "spec": self.spec}
        resource = kube.JOBS if self.is_job else kube.REPLICA_SETS
        spec = {"template": template} | ({} if self.is_job else {"selector": {"matchLabels": own}})
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": self.raw["metadata"],
            "spec": spec,
        }
