"""Why a workload cannot be deployed, gets no pod, or gets one that lacks something, while a webhook hangs."""

from chaoskube_faults._kube.model import Webhook, WebhookConfiguration, Workload
from chaoskube_faults._kube.model.admission import ApiRequest
from chaoskube_faults.webhook._rules import DEADLINE

from ..shared_rules.changes import patch
from ..shared_rules.prediction import Cause, Prediction
from .scenario import WEBHOOK_OUTAGE, injectors_of

_SHORT_TIMEOUT = 5
_KEEP_IT_UP = (
    "Keep that webhook up, with two replicas and a disruption budget, or narrow its selectors to what needs it."
)


def webhook_blocks_itself(workload: Workload) -> Cause | None:
    blocked = [(one, sent) for one, sent in _refused(workload) if sent.is_for_each_pod and workload.serves(one)]
    if not (own := list(dict.fromkeys(webhook for webhook, _ in blocked))):
        return None
    configuration = own[0].configuration
    reason = (
        f"{own[0].field('failurePolicy')} is Fail and takes in its own pods, so once they are gone none can return."
    )
    if any(sent.labels != workload.pod.labels for _, sent in blocked):
        return Cause(reason, advice="Leave its namespace out with the webhook's namespaceSelector.")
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
    blocked = (found for found in _refused(workload) if found[1].is_for_each_pod and not workload.serves(found[0]))
    return next((Cause(_refusal(*found), advice=_KEEP_IT_UP) for found in blocked), None)


def webhook_blocks_rollout(workload: Workload) -> Cause | None:
    refused = _refused(workload)
    told = {webhook for webhook, sent in refused if sent.is_for_each_pod}
    if not (blocked := [(webhook, sent) for webhook, sent in refused if webhook not in told]):
        return None
    if own := [found for found in blocked if workload.serves(found[0])]:
        advice = "Leave its namespace out with the webhook's namespaceSelector, so that a bad release can be undone."
        return Cause(f"{_refusal(*own[0])} It serves that webhook itself.", advice=advice)
    return Cause(_refusal(*blocked[0]), advice=_KEEP_IT_UP)


def _refused(workload: Workload) -> list[tuple[Webhook, ApiRequest]]:
    return [(webhook, sent) for webhook, sent in workload.admissions if webhook.fails_closed]


def _refusal(webhook: Webhook, sent: ApiRequest) -> str:
    on = "" if (sent.operation, sent.resource) == ("CREATE", "pods") else f" for {sent.operation} of {sent.resource}"
    return f"{webhook.field('failurePolicy')} is Fail{on}, so {sent.without_it} while it does not answer."


def injection_skipped(workload: Workload) -> Cause | None:
    if not (webhook := next((found for found in injectors_of(workload) if not found.fails_closed), None)):
        return None
    reason = f"{webhook.field('failurePolicy')} is Ignore, so a new pod runs without what it injects."
    return Cause(reason, advice=f"{_KEEP_IT_UP} With failurePolicy: Fail, no pod would start instead.", is_assumed=True)


def webhook_timeouts_add_up(workload: Workload) -> Cause | None:
    if not workload.webhooks_on_pods:
        return None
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


def conditions_match(workload: Workload) -> str | None:
    called = [*(webhook for webhook, _ in _refused(workload)), *injectors_of(workload)]
    if webhook_timeouts_add_up(workload):
        called += workload.webhooks_on_pods
    if not (webhook := next((found for found in called if found.raw.get("matchConditions")), None)):
        return None
    return f"{webhook.field('matchConditions')} match it."


def injects_if_it_picks_pods(workload: Workload) -> str | None:
    skipped = [one for one in workload.webhooks_on_pods if one.configuration.is_mutating and not one.fails_closed]
    if injecting := [webhook for webhook in injectors_of(workload) if webhook in skipped]:
        return f"Its pods opt in to {injecting[0].configuration.title}, so they need what that injects."
    return f"Its pods work without what {skipped[0].configuration.title} changes in them." if skipped else None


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
    applies_to=lambda workload: bool(workload.webhooks_on_pods or _refused(workload)),
    rules=[
        webhook_blocks_itself,
        webhook_fails_closed,
        webhook_blocks_rollout,
        injection_skipped,
        webhook_timeouts_add_up,
    ],
    why_it_holds=_why_it_holds,
    assumptions=[conditions_match],
    about_the_program=[injects_if_it_picks_pods],
)
