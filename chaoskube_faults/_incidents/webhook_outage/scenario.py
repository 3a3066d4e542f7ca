"""The fault, trigger and criteria of `webhook-outage`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import ApiError, Json, objects
from chaoskube_faults._kube.model import Webhook, WebhookConfiguration
from chaoskube_faults._kube.model.injectors import injectors_of
from chaoskube_faults._kube.model.webhooks import DEADLINE, takes_in
from chaoskube_faults._kube.owners import is_reached
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.webhook._injection import parts_of
from chaoskube_faults.webhook.actions import fail_existing_webhook
from chaoskube_faults.webhook.probes import pods_are_injected
from chaoskube_shared.lines import Hit

from ..shared_steps.criteria import DoesNotStall, NewPodStarts
from ..shared_steps.draft import NAMESPACE, SELECTION, Draft
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import PodReplacement
from .dry_runs import RESOURCES, dry_runs_for, try_a_pod

_LIMIT = "${admission_limit}"
_SHORTER_THAN_ANY_TIMEOUT = 0.8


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
        met = f"The API server called {self.configuration.title} for one of the workload's objects, and got no answer."
        if replay.stall:
            names = [f'"{webhook.name}"' for webhook in self.configuration.webhooks]
            if not any(word in str(replay.stall) for word in [*names, "Timeout", "deadline exceeded"]):
                raise Inconclusive(f"The workload failed, but not because of the webhook that hung. {replay.stall}")
            return met
        if not new:
            return None
        is_hit = replay.until(lambda: _was_hit(replay), 2)
        served = (webhook.name for webhook in workload.application.webhooks if workload.serves(webhook))
        if not is_hit and any(f'"{name}"' in (new.refusal or "") for name in served):
            return "The workload serves a webhook itself, which stopped answering when its pod was deleted."
        if new.pull_error or (new.refusal and not is_hit):
            raise Inconclusive(
                f"The workload's new pod failed, but not because of the webhook: {new.refusal or new.pull_error}"
            )
        return met if is_hit else "A new pod was made while the webhook hung."


class Deploy(PodReplacement):
    """In a replay, dry runs first ask for all that the workload needs. A pod is replaced if any of them waits."""

    def pull(self, replay: Replay) -> None:
        requests = dry_runs_for(replay)
        with ThreadPoolExecutor(len(requests)) as pool:
            answers = {what: pool.submit(request) for what, request in requests.items()}
            is_called = bool(wait(answers.values(), _SHORTER_THAN_ANY_TIMEOUT).not_done)
        for what, answer in answers.items():
            try:
                answer.result()
            except ApiError as error:
                replay.stall = Deviated(f"{what}: {error}", Symptom.ADMISSION)
                return
        if is_called:
            super().pull(replay)


def _was_hit(replay: Replay) -> bool:
    hits = replay.batch.hits()
    if replay.job:
        return Hit("Pod", replay.workload.ns, replay.job.partition("/")[2]) in hits
    return any(hit.kind == "Pod" and is_reached(replay.workload, hit) for hit in hits)


class EachWebhookHangs(Fault):
    def write(self, draft: Draft) -> None:
        if not draft.workload.webhooks_on_pods:
            raise Refused(
                f"No installed webhook is called for new pods of {draft.workload.title}, so there is no webhook outage "
                "to test."
            )
        draft.variable("admission_limit", f"{DEADLINE + draft.workload.start_seconds}s")

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        self.write(draft)
        for configuration in _configurations_of(draft.workload.webhooks_on_pods):
            WebhookHangs(configuration).write(draft)
            yield
            draft.do(f"bring {configuration.name} back", lift_faults)

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        """Hang every webhook on what workloads are made of. The API server decides which ones each meets."""
        for replay in batch.open:
            replay.met = "The API server called no webhook for the workload's new pod."
        installed = batch.everyone[0].workload.application.webhooks
        for replay in batch.open:
            group, _, resource = batch.written_as.get(replay.workload.key, "").rpartition("/")
            if group and any(_is_for(webhook, group, resource) for webhook in installed):
                replay.doubt = f"A webhook may be called for {resource}.{group}, a kind that the test cluster lacks."
        chosen = [one for one in installed if any(_is_for(one, kind.group, kind.plural) for kind in RESOURCES)]
        for configuration in _configurations_of(chosen):
            if batch.open:
                batch.inject((fault := WebhookHangs(configuration)).write, ns=None)
                yield fault
                batch.call(lift_faults)


def _is_for(webhook: Webhook, group: str, resource: str) -> bool:
    return any(
        takes_in(rule, group, resource) and rule.get("scope") != "Cluster" for rule in webhook.raw.get("rules", ())
    )


class PodsAreInjected(Criterion):
    """A new pod has all that webhooks add to it when they answer."""

    def __init__(self) -> None:
        self._injected: dict[str, set[str]] = {}  # by workload

    def write(self, draft: Draft) -> None:
        if injectors_of(draft.workload) and not draft.workload.is_job:
            draft.expect("its pods have what webhooks inject", pods_are_injected, **SELECTION)

    def before_the_fault(self, replay: Replay) -> None:
        self._injected[replay.workload.key] = _marks(try_a_pod(replay)) - _marks(replay.look().workload.pod.raw)

    def judge(self, replay: Replay) -> None:
        assert replay.replacement
        assert replay.replacement.pod
        lacking = self._injected[replay.workload.key] - _marks(replay.replacement.pod)
        if real := sorted(mark for mark in lacking if "stand-in" not in mark):
            raise Deviated(f"The workload's new pod runs without {listed(real, 3)}.", Symptom.NOT_INJECTED)
        if lacking:  # a stand-in marks every pod, whatever the real server would do
            name = min(lacking).rpartition("/")[2].rpartition("-")[0]
            replay.doubt = (
                f"The workload's new pod was admitted without the mutating webhook of {name}. Only that webhook's real "
                "image "
                "can show whether the pod lacks anything: give that image with --load."
            )


def _marks(pod: Json) -> set[str]:
    return parts_of(pod) | {f"the annotation {key}" for key in objects.annotations_of(pod)}


def _servers_last(replays: list[Replay]) -> list[list[Replay]]:
    """Replace the pods of a webhook's own server last, so that no other workload meets its absence."""
    servers = [one for one in replays if any(map(one.workload.serves, one.workload.application.webhooks))]
    return [[one for one in replays if one not in servers], servers]


WEBHOOK_OUTAGE = Scenario(
    name="webhook-outage",
    description="Each admission webhook that applies to the workload stops answering in turn, while its pods are "
    "replaced. The test checks that new pods still start, and do not lack what a webhook injects.",
    rounds=[
        Round(
            fault=EachWebhookHangs(),
            trigger=Deploy("replace pods without the webhook", patience=_LIMIT),
            criteria=[DoesNotStall(), NewPodStarts("new pods come without the webhook", _LIMIT), PodsAreInjected()],
            groups=_servers_last,
        )
    ],
    takes_jobs=True,
    twin=TwinNeeds(keeps_webhooks=True),
)
