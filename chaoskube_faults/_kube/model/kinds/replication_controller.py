"""A ReplicationController: a ReplicaSet whose selector is a plain mapping of labels, and by default its template's."""

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from ..workload import Workload


class ReplicationController(Workload):
    resource = kube.REPLICATION_CONTROLLERS
    short_name = "rc"
    has_a_label_selector = False

    @property
    def written_selector(self) -> Json:
        return {"matchLabels": self.spec.get("selector") or self.pod.labels}
