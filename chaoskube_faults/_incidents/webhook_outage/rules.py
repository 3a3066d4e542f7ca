"""Why a workload gets no pod, or one that lacks something, while an admission webhook hangs."""

from chaoskube_faults._kube.model import Webhook, WebhookConfiguration, Workload
from chaoskube_faults.webhook._rules import DEADLINE

from ..shared_rules.changes import patch
from ..shared_rules.prediction import Cause, Prediction
from .scenario import WEBHOOK_OUTAGE, injectors_of

_SHORT_TIMEOUT = 5
_KEEP_IT_UP = (
    "Keep that webhook up, with two replicas and a disruption budget, or narrow its selectors to pods that need it."
)


def webhook_blocks_itself(workload: Workload) -> Cause | None:
    if not (own := [found for found in workload.webhooks_on_pods if found.fails_closed and workload.serves(found)]):
        return None
    configuration = own[0].configuration
    reason = (
        f"{own[0].field('failurePolicy')} is Fail and takes in its own pods, so once they are gone none can return."
    )
    if not (selected := {term.key: term.values[0] for term in workload.selector.terms if term.is_equality}):
        return Cause(reason, advice="Leave its own pods out with the webhook's objectSelector.")
    key = next((key for key in ("app.kubernetes.io/name", "app") if key in selected), min(selected))
    spared, entries = {"key": key, "operator": "NotIn", "values": [selected[key]]}, []
    for webhook in (found for found in own if found.configuration is configuration):
        expressions = [*webhook.raw.get("objectSelector", {}).get("matchExpressions", ()), spared]
        entries.append({"name": webhook.name, "objectSelector": {"matchExpressions": expressions}})
    summary = f"Have {configuration.title} leave out pods with {key}={selected[key]}."
    cost = "Anyone who gives a pod that label gets it past the webhook."
    return Cause(reason, [patch(configuration, f"spare-{workload.name}", {"webhooks": entries}, summary, cost)])


def webhook_fails_closed(workload: Workload) -> Cause | None:
    closed = (found for found in workload.webhooks_on_pods if found.fails_closed and not workload.serves(found))
    if not (webhook := next(closed, None)):
        return None
    reason = f"{webhook.field('failurePolicy')} is Fail, so no pod is created while it does not answer."
    return Cause(reason, advice=_KEEP_IT_UP)


def injection_skipped(workload: Workload) -> Cause | None:
    if not (webhook := next((found for found in injectors_of(workload) if not found.fails_closed), None)):
        return None
    reason = f"{webhook.field('failurePolicy')} is Ignore, so a new pod runs without what it injects."
    return Cause(reason, advice=f"{_KEEP_IT_UP} With failurePolicy: Fail, no pod would start instead.")


def webhook_timeouts_add_up(workload: Workload) -> Cause | None:
    seconds, slowest = _longest_wait(workload)
    if seconds < DEADLINE:
        return None
    own = [found for found in workload.webhooks_on_pods if found.configuration is slowest.configuration]
    entries = [{"name": webhook.name, "timeoutSeconds": min(webhook.timeout, _SHORT_TIMEOUT)} for webhook in own]
    summary = f"Give {slowest.configuration.title} timeoutSeconds: {_SHORT_TIMEOUT}."
    return Cause(
        f"{slowest.field('timeoutSeconds')} adds up to {seconds} s with its other calls, "
        f"and the API server gives up after {DEADLINE} s.",
        [patch(slowest.configuration, "timeout", {"webhooks": entries}, summary, "A slow answer counts as none.")],
    )


def _longest_wait(workload: Workload) -> tuple[int, Webhook]:
    called = workload.webhooks_on_pods
    return max(((_seconds_hung(found.configuration, called), found) for found in called), key=lambda wait: wait[0])


def _seconds_hung(configuration: WebhookConfiguration, called: list[Webhook]) -> int:
    """Return how long a create waits while all webhooks of one configuration hang."""
    own = [webhook for webhook in called if webhook.configuration is configuration]
    if not configuration.is_mutating:
        return max(webhook.timeout for webhook in own)
    # One that asks for it is called again once a later webhook has changed the pod.
    is_followed = any(webhook.configuration.is_mutating for webhook in called[called.index(own[-1]) + 1 :])
    again = [webhook for webhook in own if is_followed and webhook.raw.get("reinvocationPolicy") == "IfNeeded"]
    return sum(webhook.timeout for webhook in own + again)


def _why_it_holds(workload: Workload) -> str:
    seconds, slowest = _longest_wait(workload)
    return f"{slowest.field('failurePolicy')} is Ignore, so a pod is created {seconds} s late."


PREDICTION = Prediction(
    scenario=WEBHOOK_OUTAGE,
    applies_to=lambda workload: bool(workload.webhooks_on_pods),
    rules=[webhook_blocks_itself, webhook_fails_closed, injection_skipped, webhook_timeouts_add_up],
    why_it_holds=_why_it_holds,
)
