"""What else fails while a workload does not serve."""

from dataclasses import replace

from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube.model import Workload, with_their_callers

from .prediction import Cause

_NAMED = 4
_CALLERS_NEED_IT = (
    "A workload fails when a Service that is named in its arguments, variables or ConfigMaps fails. If it does not, "
    "list the Services that it does need (or none) in its annotation chaoskube-faults/needs."
)


def with_consequences(workload: Workload, causes: dict[str, Cause]) -> dict[str, Cause]:
    """Return the causes, where the first that fails its callers also says what its own webhooks then block."""
    key = next((key for key, cause in causes.items() if cause.fails_callers), None)
    if not key or not (blocked := _what_its_webhooks_block(workload)):
        return causes
    return causes | {key: replace(causes[key], reason=f"{causes[key].reason} {blocked}")}


def affected_by(workload: Workload, causes: dict[str, Cause]) -> list[Workload]:
    """Return the workloads that fail with it: its callers, and theirs."""
    return with_their_callers(workload)[1:] if any(cause.fails_callers for cause in causes.values()) else []


def callers_need_it(affected: list[Workload]) -> list[str]:
    """Return the assumption behind the callers that no fact names, if there are any."""
    if all(caller.facts.needs for caller in affected):
        return []
    return [_CALLERS_NEED_IT]


def _what_its_webhooks_block(workload: Workload) -> str | None:
    """Return the sentence on what the API server refuses meanwhile, if the workload serves a webhook."""
    if not (served := [one for one in workload.application.webhooks if one.fails_closed and workload.serves(one)]):
        return None
    if not (resources := list(dict.fromkeys(resource for webhook in served for resource in webhook.resources))):
        return None
    is_narrowed = all(webhook.namespace_selector.terms or webhook.object_selector.terms for webhook in served)
    where = "wherever the webhook's selectors match" if is_narrowed else "in the whole cluster"
    return (
        f"While {workload.title} is down, the API server also refuses changes to {listed(resources, _NAMED)} {where}, "
        f"because it is the server behind {served[0].configuration.title}, whose failurePolicy is Fail."
    )
