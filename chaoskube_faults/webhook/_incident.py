"""The `webhook-outage` incident: each installed webhook that a workload's pods meet stops answering, in turn."""

from functools import partial

from chaoskube_faults._incidents import Incident, Replay
from chaoskube_faults._incidents.changes import Prediction, patch
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import Proof, Trial
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import Json, kube, objects

from ._injection import parts_of
from ._reach import Met, injects_into, is_for_new_pods, is_served_by, met_by, seconds_hung
from ._rules import DEADLINE

_SHORT_TIMEOUT = 5
_KEEP_IT_UP = (
    "Keep that webhook up, with two replicas and a disruption budget, or narrow its selectors to pods that need it."
)


def _predict(subject: Subject) -> Prediction | None:
    if not (everything := met_by(subject)):
        return None
    closed = [met for met in everything if met.fails_closed]
    if own := [met for met in closed if is_served_by(subject, met)]:
        return _blocks_itself(subject, own)
    if closed:
        reason = f"{closed[0].field('failurePolicy')} is Fail, so no pod is created while it does not answer."
        return Prediction(True, reason, advice=_KEEP_IT_UP)
    if skipped := next((met for met in everything if injects_into(subject, met)), None):
        reason = f"{skipped.field('failurePolicy')} is Ignore, so a new pod runs without what it injects."
        return Prediction(True, reason, advice=f"{_KEEP_IT_UP} With failurePolicy: Fail, no pod would start instead.")
    seconds, slowest = max(
        ((seconds_hung(met.configuration, everything), met) for met in everything), key=lambda found: found[0]
    )
    if seconds < DEADLINE:
        return Prediction(False, f"{slowest.field('failurePolicy')} is Ignore, so a pod is created {seconds} s late.")
    hooks = [
        {"name": met.hook["name"], "timeoutSeconds": min(met.timeout, _SHORT_TIMEOUT)}
        for met in everything
        if met.configuration is slowest.configuration
    ]
    summary = f"Give {objects.title_of(slowest.configuration)} timeoutSeconds: {_SHORT_TIMEOUT}."
    change = patch(slowest.configuration, "timeout", {"webhooks": hooks}, summary, "A slow answer counts as none.")
    reason = f"{slowest.field('timeoutSeconds')} adds up to {seconds} s with its other calls, "
    reason += f"and the API server gives up after {DEADLINE} s."
    return Prediction(True, reason, [change])


def _blocks_itself(subject: Subject, own: list[Met]) -> Prediction:
    reason = (
        f"{own[0].field('failurePolicy')} is Fail and takes in its own pods, so once they are gone none can return."
    )
    selected = subject.written["spec"].get("selector", {}).get("matchLabels")
    if not selected:
        return Prediction(True, reason, advice="Leave its own pods out with the webhook's objectSelector.")
    key = next((key for key in ("app.kubernetes.io/name", "app") if key in selected), min(selected))
    spared, hooks = {"key": key, "operator": "NotIn", "values": [selected[key]]}, []
    for hook in (met.hook for met in own if met.configuration is own[0].configuration):
        expressions = [*hook.get("objectSelector", {}).get("matchExpressions", ()), spared]
        hooks.append({"name": hook["name"], "objectSelector": {"matchExpressions": expressions}})
    summary = f"Have {objects.title_of(own[0].configuration)} leave out pods with {key}={selected[key]}."
    cost = "Anyone who gives a pod that label gets it past the webhook."
    return Prediction(
        True, reason, [patch(own[0].configuration, f"spare-{subject.name}", {"webhooks": hooks}, summary, cost)]
    )


def _named(configuration: Json) -> Json:
    kind = "mutating" if configuration["kind"] == kube.MUTATING.kind else "validating"
    return {"name": objects.name_of(configuration), "kind": kind, "outcome": "hang"}


def _write(draft: Draft) -> None:
    if not (everything := met_by(draft.subject)):
        raise Refused(f"No installed webhook is called for new pods of {draft.title}.")
    draft.values["admission_limit"] = f"{DEADLINE + int(draft.values['ready_limit'].removesuffix('s'))}s"
    is_injected = any(injects_into(draft.subject, met) for met in everything) and not draft.subject.is_job
    if is_injected:
        draft.expect("its pods have what webhooks inject", "webhook.probes.pods_are_injected", **SELECTION)
    for configuration in {objects.title_of(met.configuration): met.configuration for met in everything}.values():
        name = objects.name_of(configuration)
        draft.do(
            f"make {name} hang", "webhook.actions.fail_existing_webhook", **_named(configuration), ns="${namespace}"
        )
        draft.roll_out(f"replace pods without {name}", patience="${admission_limit}")
        draft.demand_new_pods(f"new pods come without {name}", "${admission_limit}")
        draft.do(f"bring {name} back", "actions.lift_faults")


def _replay(trial: Trial) -> None:
    injected: dict[str, set[str]] = {}
    met_on_the_way: dict[str, list[str]] = {subject.key: [] for subject in trial.open}

    def note_what_is_injected(subject: Subject) -> None:
        template = objects.field_at(trial.look(subject).workload, subject.template_path)
        metadata = template.get("metadata", {}) | {"name": "dry-run", "namespace": subject.ns}
        claims = [
            {"name": objects.name_of(found), "emptyDir": {}}
            for found in subject.written["spec"].get("volumeClaimTemplates", ())
        ]
        spec = template["spec"] | {"volumes": [*template["spec"].get("volumes", ()), *claims]}
        admitted = trial.ctx.api.create(kube.PODS, {"metadata": metadata, "spec": spec}, dryRun="All")
        injected[subject.key] = _marks(admitted) - _marks(template)

    def replace(configuration: Json, subject: Subject) -> Proof | None:
        title = objects.title_of(configuration)
        own = [met for met in met_by(subject) if objects.title_of(met.configuration) == title]
        new, met = trial.replace_a_pod(subject), f"The API server called {title} for its pod, and got no answer."
        is_hit = trial.until(lambda: trial.was_hit(subject), 3 if own else 0)
        served = (found.hook["name"] for found in met_by(subject) if is_served_by(subject, found))
        if not is_hit and any(f'"{name}"' in (new.refusal or "") for name in served):
            return Proof("deviated", f"No pod was created: {new.refusal}", "Its own webhook went with its pod.")
        if not is_hit:
            return (
                None
                if new.pod
                else Proof("inconclusive", f"Its new pod failed for another reason: {new.refusal or new.pull_error}")
            )
        met_on_the_way[subject.key].append(title)
        if new.refusal:
            return Proof("deviated", f"No pod was created: {new.refusal}", met)
        if not new.pod:
            return Proof("inconclusive", f"Its new pod failed for another reason: {new.pull_error}")
        # A stand-in marks every pod, so its mark counts only where the real webhook is taken to inject.
        counts = any(injects_into(subject, found) for found in own)
        lacking = sorted(part for part in injected[subject.key] - _marks(new.pod) if counts or "stand-in" not in part)
        return Proof("deviated", f"Its new pod runs without {listed(lacking, 3)}.", met) if lacking else None

    def conclude(subject: Subject) -> Proof:
        names = met_on_the_way[subject.key]
        met = f"Its pods met {listed(names, 3)}." if names else "The API server called no webhook for its pods."
        return Proof("held", "A new pod was created and ran, whichever webhook hung.", met)

    trial.each(note_what_is_injected)
    for configuration in trial.open[0].webhooks if trial.open else ():
        if trial.open and any(map(is_for_new_pods, configuration.get("webhooks", ()))):
            trial.do("webhook.actions.fail_existing_webhook", **_named(configuration), duration=3600)
            # A webhook's own server goes last, so that no other workload meets its absence.
            trial.each(partial(replace, configuration), [found for found in trial.open if not _is_a_server(found)])
            trial.each(partial(replace, configuration), filter(_is_a_server, trial.open))
            trial.do("actions.lift_faults")
    trial.each(conclude)


def _is_a_server(subject: Subject) -> bool:
    hooks = (
        Met(configuration, hook) for configuration in subject.webhooks for hook in configuration.get("webhooks", ())
    )
    return any(is_served_by(subject, met) for met in hooks)


def _marks(pod: Json) -> set[str]:
    return parts_of(pod) | {f"the annotation {key}" for key in objects.annotations_of(pod)}


WEBHOOK_OUTAGE = Incident(
    "webhook-outage",
    "Pods are replaced while each installed webhook that they meet hangs.",
    _write,
    _predict,
    Replay(_replay, keeps_webhooks=True),
    takes_jobs=True,
    column=4,
)
