"""Why a workload cannot be deployed, gets no pod, or gets one that lacks something, while a webhook hangs."""

from chaoskube_faults._kube.model import Webhook, WebhookConfiguration, Workload
from chaoskube_faults._kube.model.admission import ApiRequest
from chaoskube_faults._kube.model.injectors import injectors_of
from chaoskube_faults._kube.model.webhooks import DEADLINE

from ..audited import WEBHOOK_OUTAGE
from ..shared_rules.changes import patch
from ..shared_rules.prediction import Cause, Prediction

_SHORT_TIMEOUT = 5


def webhook_blocks_itself(workload: Workload) -> Cause | None:
    blocked = [(one, sent) for one, sent in _refused(workload) if sent.is_for_each_pod and workload.serves(one)]
    if not (own := list(dict.fromkeys(webhook for webhook, _ in blocked))):
        return None
    configuration = own[0].configuration
    reason = (
        f"Once all pods of {workload.title} are gone, none can start again. It is the server behind an admission "
        f"webhook that must also approve its own pods ({own[0].field('failurePolicy')} is Fail)."
    )
    if any(sent.labels != workload.pod.labels for _, sent in blocked):
        return Cause(reason, advice=f"{_exclude_its_namespace(workload, own[0])}.")
    if not (selected := {term.key: term.values[0] for term in workload.selector.terms if term.is_equality}):
        advice = f"Exclude the pods of {workload.title} with an objectSelector in {configuration.title}."
        return Cause(reason, advice=advice)
    key = next((key for key in ("app.kubernetes.io/name", "app") if key in selected), min(selected))
    spared, entries = {"key": key, "operator": "NotIn", "values": [selected[key]]}, []
    for webhook in (found for found in own if found.configuration is configuration):
        expressions = [*webhook.raw.get("objectSelector", {}).get("matchExpressions", ()), spared]
        entries.append({"name": webhook.name, "objectSelector": {"matchExpressions": expressions}})
    summary = f"Add an objectSelector to {configuration.title}, so that it skips pods labelled {key}={selected[key]}."
    cost = f"Anyone who labels a pod {key}={selected[key]} gets that pod past the webhook unchecked."
    return Cause(reason, [patch(configuration, f"spare-{workload.name}", {"webhooks": entries}, summary, cost)])


def webhook_fails_closed(workload: Workload) -> Cause | None:
    blocked = (found for found in _refused(workload) if found[1].is_for_each_pod and not workload.serves(found[0]))
    return next((Cause(_refusal(workload, *found), advice=_keep_it_up(found[0])) for found in blocked), None)


def webhook_blocks_rollout(workload: Workload) -> Cause | None:
    refused = _refused(workload)
    told = {webhook for webhook, sent in refused if sent.is_for_each_pod}
    if not (blocked := [(webhook, sent) for webhook, sent in refused if webhook not in told]):
        return None
    if own := [found for found in blocked if workload.serves(found[0])]:
        advice = f"{_exclude_its_namespace(workload, own[0][0])}, so that a bad release can be rolled back."
        itself = f"{workload.title} is itself the server behind that webhook, so a bad release of it cannot be undone."
        return Cause(f"{_refusal(workload, *own[0])} {itself}", advice=advice)
    return Cause(_refusal(workload, *blocked[0]), advice=_keep_it_up(blocked[0][0]))


def _refused(workload: Workload) -> list[tuple[Webhook, ApiRequest]]:
    return [(webhook, sent) for webhook, sent in workload.admissions if webhook.fails_closed]


def _refusal(workload: Workload, webhook: Webhook, sent: ApiRequest) -> str:
    return (
        f"While the admission webhook {webhook.name} does not answer, {workload.title} is stuck: {sent.without_it}. "
        f"The API server refuses each {sent.operation} of {sent.resource} that the webhook has not approved "
        f"({webhook.field('failurePolicy')} is Fail)."
    )


def _keep_it_up(webhook: Webhook) -> str:
    return (
        f"Keep the server behind the webhook {webhook.name} available, with two replicas and a PodDisruptionBudget. "
        "Or narrow the webhook's selectors to the objects that really need it."
    )


def _exclude_its_namespace(workload: Workload, webhook: Webhook) -> str:
    return f"Exclude the namespace of {workload.title} with a namespaceSelector in {webhook.configuration.title}"


def injection_skipped(workload: Workload) -> Cause | None:
    if not (webhook := next((found for found in injectors_of(workload) if not found.fails_closed), None)):
        return None
    reason = (
        f"While the mutating webhook {webhook.name} does not answer, new pods of {workload.title} start without what "
        f"it injects, such as a sidecar ({webhook.field('failurePolicy')} is Ignore)."
    )
    advice = f"{_keep_it_up(webhook)} To refuse new pods while it is down, set failurePolicy: Fail."
    return Cause(reason, advice=advice, is_assumed=True)


def webhook_timeouts_add_up(workload: Workload) -> Cause | None:
    if not workload.webhooks_on_pods:
        return None
    seconds, slowest = _longest_wait(workload)
    if seconds < DEADLINE:
        return None
    own = [found for found in workload.webhooks_on_pods if found.configuration is slowest.configuration]
    entries = [{"name": webhook.name, "timeoutSeconds": min(webhook.timeout, _SHORT_TIMEOUT)} for webhook in own]
    reason = (
        f"No pod of {workload.title} can be created while its admission webhooks hang, even if their failurePolicy is "
        f"Ignore. The wait for them adds up to {seconds} s, and the API server gives up on a request after "
        f"{DEADLINE} s ({slowest.field('timeoutSeconds')})."
    )
    summary = f"Lower timeoutSeconds to {_SHORT_TIMEOUT} on the webhooks of {slowest.configuration.title}."
    cost = f"A webhook that takes more than {_SHORT_TIMEOUT} s to answer is treated as if it were down."
    return Cause(reason, [patch(slowest.configuration, "timeout", {"webhooks": entries}, summary, cost)])


def conditions_match(workload: Workload) -> str | None:
    called = [*(webhook for webhook, _ in _refused(workload)), *injectors_of(workload)]
    if webhook_timeouts_add_up(workload):
        called += workload.webhooks_on_pods
    if not (webhook := next((found for found in called if found.raw.get("matchConditions")), None)):
        return None
    return (
        f"The webhook {webhook.name} is called for {workload.title}. The audit does not evaluate its CEL conditions, "
        f"which might exclude that workload ({webhook.field('matchConditions')})."
    )


def injects_if_it_picks_pods(workload: Workload) -> str | None:
    skipped = [one for one in workload.webhooks_on_pods if one.configuration.is_mutating and not one.fails_closed]
    if injecting := [webhook for webhook in injectors_of(workload) if webhook in skipped]:
        return (
            f"The pods of {workload.title} do not work without what {injecting[0].configuration.title} injects, since "
            "they or their namespace opt in to that webhook."
        )
    if not skipped:
        return None
    return (
        f"The pods of {workload.title} still work if {skipped[0].configuration.title} is down and does not change them."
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
    return (
        f"While an admission webhook hangs, pods of {workload.title} are still created, {seconds} s late "
        f"({slowest.field('failurePolicy')} is Ignore)."
    )


PREDICTION = Prediction(
    incident=WEBHOOK_OUTAGE,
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
