"""The fault, trigger and criteria of `webhook-outage`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.model import Webhook, WebhookConfiguration, Workload
from chaoskube_faults._kube.owners import is_reached
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.webhook._injection import parts_of
from chaoskube_faults.webhook._rules import DEADLINE
from chaoskube_faults.webhook.actions import fail_existing_webhook
from chaoskube_faults.webhook.probes import pods_are_injected
from chaoskube_shared.lines import Hit

from ..shared_steps.criteria import NewPodStarts
from ..shared_steps.draft import NAMESPACE, SELECTION, Draft
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import PodReplacement

_LIMIT = "${admission_limit}"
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


def _configurations_of(webhooks: Sequence[Webhook]) -> list[WebhookConfiguration]:
    return list(dict.fromkeys(webhook.configuration for webhook in webhooks))


@dataclass(frozen=True)
class WebhookHangs(Fault):
    configuration: WebhookConfiguration

    def write(self, draft: Draft) -> None:
        name, kind = self.configuration.name, "mutating" if self.configuration.is_mutating else "validating"
        draft.do(f"make {name} hang", fail_existing_webhook, name=name, kind=kind, outcome="hang", ns=NAMESPACE)

    def evidence(self, replay: Replay) -> str | None:
        workload, new = replay.workload, replay.replacement
        assert new
        is_expected = self.configuration in _configurations_of(workload.webhooks_on_pods)
        is_hit = replay.until(lambda: _was_hit(replay), 3 if is_expected else 0)
        served = (webhook.name for webhook in workload.webhooks_on_pods if workload.serves(webhook))
        if not is_hit and any(f'"{name}"' in (new.refusal or "") for name in served):
            return "Its own webhook went with its pod."
        if new.pull_error or (new.refusal and not is_hit):
            raise Inconclusive(f"Its new pod failed for another reason: {new.refusal or new.pull_error}")
        return f"The API server called {self.configuration.title} for its pod, and got no answer." if is_hit else None


def _was_hit(replay: Replay) -> bool:
    hits = replay.batch.hits()
    if replay.job:
        return Hit("Pod", replay.workload.ns, replay.job.partition("/")[2]) in hits
    return any(hit.kind == "Pod" and is_reached(replay.workload, hit) for hit in hits)


class EachWebhookHangs(Fault):
    def write(self, draft: Draft) -> None:
        if not draft.workload.webhooks_on_pods:
            raise Refused(f"No installed webhook is called for new pods of {draft.workload.title}.")
        draft.variable("admission_limit", f"{DEADLINE + draft.workload.start_seconds}s")

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        self.write(draft)
        for configuration in _configurations_of(draft.workload.webhooks_on_pods):
            WebhookHangs(configuration).write(draft)
            yield
            draft.do(f"bring {configuration.name} back", lift_faults)

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        """Hang every webhook on pods, so that the API server decides which ones a workload meets."""
        for replay in batch.open:
            replay.met = "The API server called no webhook for its pods."
        installed = batch.everyone[0].workload.application.webhooks
        for configuration in _configurations_of([webhook for webhook in installed if webhook.is_for_new_pods]):
            if batch.open:
                batch.inject((fault := WebhookHangs(configuration)).write, ns=None)
                yield fault
                batch.call(lift_faults)


class PodsAreInjected(Criterion):
    """A new pod has all that webhooks add to it when they answer."""

    def __init__(self) -> None:
        self._injected: dict[str, set[str]] = {}  # by workload

    def write(self, draft: Draft) -> None:
        if injectors_of(draft.workload) and not draft.workload.is_job:
            draft.expect("its pods have what webhooks inject", pods_are_injected, **SELECTION)

    def before_the_fault(self, replay: Replay) -> None:
        workload = replay.look().workload
        template = workload.pod.raw
        metadata = template.get("metadata", {}) | {"name": "dry-run", "namespace": workload.ns}
        claims = [{"name": objects.name_of(found), "emptyDir": {}} for found in workload.claim_templates]
        spec = workload.pod.spec | {"volumes": [*workload.pod.volumes, *claims]}
        admitted = replay.batch.ctx.api.create(kube.PODS, {"metadata": metadata, "spec": spec}, dryRun="All")
        self._injected[workload.key] = _marks(admitted) - _marks(template)

    def judge(self, replay: Replay) -> None:
        assert replay.replacement
        assert replay.replacement.pod
        lacking = self._injected[replay.workload.key] - _marks(replay.replacement.pod)
        # A stand-in marks every pod, so its mark counts only where the real webhook is taken to inject.
        injecting = [f"/{webhook.configuration.name[:50]}-" for webhook in injectors_of(replay.workload)]
        counted = [mark for mark in lacking if "stand-in" not in mark or any(name in mark for name in injecting)]
        if counted:
            raise Deviated(f"Its new pod runs without {listed(sorted(counted), 3)}.")


def _marks(pod: Json) -> set[str]:
    return parts_of(pod) | {f"the annotation {key}" for key in objects.annotations_of(pod)}


def _servers_last(replays: list[Replay]) -> list[list[Replay]]:
    """Replace the pods of a webhook's own server last, so that no other workload meets its absence."""
    servers = [one for one in replays if any(map(one.workload.serves, one.workload.application.webhooks))]
    return [[one for one in replays if one not in servers], servers]


WEBHOOK_OUTAGE = Scenario(
    name="webhook-outage",
    description="Pods are replaced while each installed webhook that they meet hangs.",
    rounds=[
        Round(
            fault=EachWebhookHangs(),
            trigger=PodReplacement("replace pods without the webhook", patience=_LIMIT),
            criteria=[NewPodStarts("new pods come without the webhook", _LIMIT), PodsAreInjected()],
            groups=_servers_last,
        )
    ],
    takes_jobs=True,
    twin=TwinNeeds(keeps_webhooks=True),
)
