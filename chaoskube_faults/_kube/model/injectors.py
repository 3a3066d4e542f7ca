"""Guesses which webhooks add something to a workload's pods, such as a sidecar."""

from .webhooks import Webhook
from .workload import Workload

_NO = ("false", "disabled", "no", "off", "never")
_EVERY_NAMESPACE_HAS = "kubernetes.io/metadata.name"


def injectors_of(workload: Workload) -> list[Webhook]:
    """Return the webhooks that are taken to add something to its pods, which no manifest says.

    They are the mutating ones that pick pods by a label, or all of them if the pods ask for injection.
    """
    asked = workload.pod.labels | workload.pod.annotations
    is_asked = any("inject" in key and str(value).lower() not in _NO for key, value in asked.items())

    def picks_by_label(webhook: Webhook) -> bool:
        terms = (*webhook.namespace_selector.terms, *webhook.object_selector.terms)
        return any(term.operator in ("In", "Exists") and term.key != _EVERY_NAMESPACE_HAS for term in terms)

    mutating = (webhook for webhook in workload.webhooks_on_pods if webhook.configuration.is_mutating)
    return [webhook for webhook in mutating if is_asked or picks_by_label(webhook)]
