"""A Job, and a CronJob."""

from collections.abc import Iterator
from functools import cached_property

from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json

from ..admission import ApiRequest
from ..workload import THIS_REVISION, Workload


class Job(Workload):
    resource = kube.JOBS
    is_controller = False
    has_a_scale = False
    has_a_label_selector = False

    @property
    def is_job(self) -> bool:
        return True

    @cached_property
    def replicas(self) -> int:
        return int(objects.field_at(self.raw, [*self.template_path[:-1], "parallelism"]) != 0)

    @property
    def labels_added(self) -> list[dict[str, str]]:
        added = {"job-name": self.name, "controller-uid": THIS_REVISION}
        prefixed = {f"batch.kubernetes.io/{key}": value for key, value in added.items()}
        return [(prefixed if self.application.kubernetes >= (1, 27) else {}) | added]

    @property
    def written_selector(self) -> Json:
        """The labels of its template, since the API server makes up a Job's own selector."""
        return {"matchLabels": self.pod.labels}


class CronJob(Job):
    resource = kube.CRON_JOBS
    short_name = "cj"
    template_path = ("spec", "jobTemplate", "spec", "template")

    def requests_of_its_controller(self) -> Iterator[ApiRequest]:
        labels = objects.labels_of(self.spec["jobTemplate"])
        yield ApiRequest("CREATE", "batch", "jobs", labels, "no Job is started", is_for_each_pod=True)
