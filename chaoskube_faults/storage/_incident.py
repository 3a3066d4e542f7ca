"""The `slow-volume` incident: claims bind late, and volumes attach late."""

from chaoskube_faults._incidents import Incident, Replay, floors
from chaoskube_faults._incidents.changes import Prediction
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import Proof, Trial
from chaoskube_faults._inputs import Missing
from chaoskube_faults._kube import limits, objects

from ._classes import class_among, refuse_if_retained

_DELAY = 3
_DEADLOCK_SECONDS = 10
_OWN_VOLUMES = (
    "Give each replica a volume of its own, as a StatefulSet with volumeClaimTemplates, or give the claim "
    "accessModes: [ReadWriteMany] on a class that offers it."
)


def _predict(subject: Subject) -> Prediction | None:
    if not subject.has_volumes or not (
        subject.kind == "StatefulSet" or (subject.kind == "Deployment" and subject.can_roll)
    ):
        return None
    strategy = floors.in_rollout(subject)
    if strategy.breaks:
        reason = f"{strategy.reason} That lasts until its volume has attached."
        shares_one = subject.single_node_claims and (subject.kind == "Deployment" or subject.replicas > 1)
        return Prediction(True, reason, strategy.changes, _OWN_VOLUMES if shares_one else strategy.advice)
    if subject.single_node_claims:
        reason = (
            f"spec.accessModes of the claim {subject.single_node_claims[0]} is for one node, and an old pod keeps it. "
            "A new pod on another node waits with Multi-Attach error for good."
        )
        return Prediction(True, reason, advice=_OWN_VOLUMES)
    return strategy


def _write(draft: Draft) -> None:
    """A canary stands for a new replica, since a real one's volume would stay."""
    subject = draft.subject
    if not subject.claim_specs:
        raise Missing(f"No workload with a volume claim matches {draft.values['selector']} in {draft.ns}")
    draft.values |= {
        "delay": "7s",
        "scale_up_delay": "0s",
        "bind_limit": f"{limits.progress_deadline(draft.workload)}s",
    }
    if draft.is_for_a_finding:  # this needs a role that `init` has never asked for
        draft.do("make volumes attach late", "storage.actions.delay_attachment", ns="${namespace}", delay="${delay}")
        draft.move_a_pod()
        draft.demand_new_pods("its pods come back", "${bind_limit}")
        return
    for spec in subject.claim_specs:
        refuse_if_retained(class_among(subject.classes, spec))
    canaries = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary"}
    has_own = any("ephemeral" in volume for volume in draft.pod_spec.get("volumes", ()))  # each new pod waits too
    draft.expect("no node was added", "storage.probes.no_scale_up", ns="${namespace}")
    held = {"ns": "${namespace}"} if has_own else canaries
    draft.do("hold the provisioning", "storage.actions.delay_provisioning", **held, delay="${delay}")
    draft.do("ask for a new replica's volumes", "storage.actions.start_volume_canary", **SELECTION)
    if has_own:
        draft.roll_out()
    exposure = "storage.probes.no_scale_up_exposure"
    draft.do("see whether a pod is exposed to a scale-up", exposure, **canaries, scale_up_delay="${scale_up_delay}")
    draft.demand("the volumes come in time", "storage.probes.claims_bound_within", **canaries, limit="${bind_limit}")


def _replay(trial: Trial) -> None:
    def hold(subject: Subject) -> None:
        for fault in ("delay_provisioning", "delay_attachment"):
            trial.do(f"storage.actions.{fault}", ns=subject.ns, delay=_DELAY, duration=3600)

    def move(subject: Subject) -> Proof:
        """A rollout whose first new pod must go to another node."""
        old = trial.look(subject).pods
        first, known = (
            max(old, key=lambda pod: (len(objects.name_of(pod)), objects.name_of(pod))),
            {pod["metadata"]["uid"] for pod in old},
        )
        elsewhere = {
            "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [first["spec"]["nodeName"]]}]
        }
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}
        trial.change_pods(subject, {"affinity": {"nodeAffinity": required}})
        if not subject.can_roll:
            trial.delete(first)

        def moved() -> str | None:
            new = (pod for pod in trial.look(subject).pods if pod["metadata"]["uid"] not in known)
            return next((objects.name_of(pod) for pod in new if objects.is_ready(pod)), None)

        def conflict() -> str | None:
            own = trial.look(subject)
            kept = any(pod["metadata"]["uid"] in known and objects.is_ready(pod) for pod in own.pods)
            told = (event["message"] for event in own.warnings if "Multi-Attach" in event["message"])
            return next(told, None) if kept and subject.single_node_claims else None

        trial.until(lambda: moved() or conflict(), trial.patience(subject))
        if (error := conflict()) and not trial.until(moved, _DEADLOCK_SECONDS) and conflict():
            return Proof(
                "deviated", "Its rollout cannot finish: the new pod waits for a volume that an old one keeps.", error
            )
        if not (name := trial.until(moved, trial.patience(subject))):
            return Proof("inconclusive", f"No pod of it became Ready on another node. {trial.latest_warning(subject)}")
        own = [
            hit.name
            for hit in trial.hits()
            if hit.ns == subject.ns and (name in hit.name or hit.name in subject.claim_names)
        ]
        if not own and not subject.claim_names:  # a shared volume may be on that node already
            return Proof("inconclusive", "No volume of its new pod was held.")
        return trial.floor_kept(
            subject, f"The volume of {own[0]} came {_DELAY} s late." if own else f"pod/{name} moved."
        )

    trial.each(hold, {subject.ns: subject for subject in trial.open}.values())
    trial.begin()
    trial.each(move)


SLOW_VOLUME = Incident(
    "slow-volume",
    "Volumes are provisioned or attached late.",
    _write,
    _predict,
    Replay(_replay, attaches_volumes=True),
    column=5,
)
