"""The requests to the API server without which a workload is not deployed, or gets no pod."""

from collections.abc import Mapping
from typing import NamedTuple

from .webhooks import Webhook


class ApiRequest(NamedTuple):
    operation: str
    group: str
    resource: str  # such as pods or pods/binding
    labels: Mapping[str, str]  # of the object that is sent
    without_it: str  # the clause that says what does not happen while it is refused
    is_for_each_pod: bool = False  # or else only a rollout needs it

    def reaches(self, webhook: Webhook, namespace_labels: dict[str, str]) -> bool:
        is_called = webhook.is_called_for(self.operation, self.group, self.resource)
        return is_called and webhook.selects(namespace_labels, dict(self.labels))
