"""The requests to the API server without which a workload is not deployed, or gets no pod."""

from typing import NamedTuple


class ApiRequest(NamedTuple):
    operation: str
    group: str
    resource: str  # such as pods or pods/binding
    labels: dict[str, str]  # of the object that is sent
    without_it: str  # the clause that says what does not happen while it is refused
    is_for_each_pod: bool = False  # or else only a rollout needs it
