"""The `rollout` incident: a rolling update while a Service's endpoints follow its pods late."""

import itertools
from collections.abc import Sequence

from chaoskube_faults._incidents import Incident, Replay, floors
from chaoskube_faults._incidents.changes import Prediction, patch_pods
from chaoskube_faults._incidents.draft import Draft
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import Proof, Trial
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json, limits, objects

from ._advice import MARGIN_SECONDS
from ._target import ALL_SERVICES, serving_container, tcp_ports

LAG = 2
_ENOUGH = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
# Few enough for their clients to leave two cores room to spare.
_AT_ONCE, _RATE, _TIMEOUT = 8, 10, 5


def _best(subject: Subject, services: list[Json]) -> Json | None:
    """One with an address of its own first, and then the one that bears the workload's name."""

    def rank(service: Json) -> tuple[bool, bool]:
        return service["spec"].get("clusterIP") == "None", objects.name_of(service) != subject.name

    return min(filter(tcp_ports, services), key=rank, default=None)


def _own_service(subject: Subject) -> Json | None:
    """Failures of a shared Service may be another workload's, and those of a headless one depend on its clients."""
    service = _best(subject, subject.services)
    return service if service and service["spec"].get("clusterIP") != "None" else None


def _predict(subject: Subject) -> Prediction | None:
    if not subject.can_roll:
        return None
    strategy = floors.in_rollout(subject)
    if strategy.breaks or not (service := _own_service(subject)):
        return strategy
    container, title = serving_container(service, subject.pod_spec), objects.title_of(service)
    field = f"{subject.pod_field}.containers[{container['name']}].lifecycle.preStop"
    pause, grace, wanted = (
        limits.pre_stop_seconds(container),
        limits.grace_seconds(subject.written),
        LAG + MARGIN_SECONDS,
    )
    if grace < _ENOUGH:
        longer = {"terminationGracePeriodSeconds": 30}
        change = patch_pods(
            subject, "grace", longer, "Set terminationGracePeriodSeconds: 30.", "A pod may take 30 s to stop."
        )
        reason = f"{subject.pod_field}.terminationGracePeriodSeconds is {grace}, "
        reason += f"so a pod is killed while {title} still uses it."
        return Prediction(True, reason, [change])
    if pause is None:
        return Prediction(False, f"{field} runs a hook, which is taken to keep the server up for {_ENOUGH} s.")
    if pause >= _ENOUGH:
        return Prediction(False, f"{field} waits {pause:g} s, and {title} has dropped the pod by then.")
    reason = f"{field} {f'waits only {pause:g} s' if pause else 'is not set'}, so {title} sends requests to a pod "
    reason += "that has been told to stop. They fail, unless the server itself keeps serving after SIGTERM."
    if "exec" in container.get("lifecycle", {}).get("preStop", {}):
        return Prediction(True, reason, advice=f"Have that hook's command sleep for {wanted} s.")
    hooked = {"containers": [{"name": container["name"], "lifecycle": {"preStop": {"sleep": {"seconds": wanted}}}}]}
    change = patch_pods(
        subject, "pre-stop", hooked, f"Add a preStop pause of {wanted} s.", f"Each pod stops {wanted} s later."
    )
    if grace <= wanted:
        change.content["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 30
    return Prediction(True, reason, [change])


def _write(draft: Draft) -> None:
    if not (service := _best(draft.subject, draft.subject.services + draft.subject.shared_services)):
        if not draft.is_for_a_finding:
            raise Refused(f"No Service with a TCP port selects {draft.title}, so a rollout cannot lose requests to it.")
        return draft.roll_out()
    draft.values |= {"service": objects.name_of(service), "lag": f"{LAG}s"}
    target = {"ns": "${namespace}", "service": "${service}"}
    draft.expect("its requests succeed", "traffic.probes.requests_succeed", **target)
    draft.do("make the endpoints lag", "traffic.actions.delay_endpoints", **target, delay="${lag}")
    return draft.roll_out()


def _replay(trial: Trial) -> None:
    served = [subject for subject in trial.open if _own_service(subject)]
    doubted: list[Subject] = []

    def requests(subject: Subject) -> Json:
        name = objects.name_of(_own_service(subject) or {})
        return {"ns": subject.ns, "service": name, "rate": _RATE, "timeout": _TIMEOUT}

    def start_traffic(subject: Subject) -> Proof | None:
        before = trial.judge("traffic.probes.requests_succeed", **requests(subject))
        return None if before.ok else Proof("inconclusive", f"Before any fault, {before.message}")

    def roll(subject: Subject) -> Proof | None:
        rollout = trial.do(
            "workload.actions.roll_out", ns=subject.ns, workload=subject.title, patience=trial.patience(subject)
        )
        floor = trial.floor_kept(subject, "Its pods were replaced.")
        if floor.verdict == "held" and not rollout["finished"]:
            return Proof(
                "inconclusive",
                f"Its rollout did not finish: {rollout['stalled_because']}. {trial.latest_warning(subject)}",
            )
        if floor.verdict != "held" or subject not in served:
            return floor
        service, found = (
            requests(subject)["service"],
            trial.judge("traffic.probes.requests_succeed", **requests(subject)),
        )
        if not any((hit.ns, hit.name.rpartition("-")[0]) == (subject.ns, service[:57]) for hit in trial.hits()):
            return Proof("inconclusive", f"No change of the endpoints of service/{service} was delayed.")
        pause = limits.pre_stop_seconds(serving_container(_own_service(subject) or {}, subject.pod_spec))
        if not found.ok and trial.runs_stand_ins(subject):
            if pause is None:
                return Proof("inconclusive", "A stand-in cannot run its preStop hook. Load or pull the real image.")
            if pause >= _ENOUGH and subject not in doubted:
                doubted.append(subject)  # a busy machine adds a lag of its own, so it is replayed alone
                return None
        return Proof(
            "held" if found.ok else "deviated", found.message, f"The endpoints of service/{service} lagged by {LAG} s."
        )

    def roll_under_traffic(wave: Sequence[Subject]) -> None:
        trial.ctx.run.clock.return_to_before_method()
        trial.each(start_traffic, wave)
        trial.begin(wave)
        trial.each(roll, wave)
        trial.stop_observers()

    trial.begin()
    trial.each(roll, [subject for subject in trial.open if subject not in served])
    namespaces = {subject.ns: subject for subject in served}
    trial.each(lambda found: _lag(trial, found.ns), namespaces.values())
    for wave in itertools.batched(served, _AT_ONCE):
        roll_under_traffic(wave)
    for subject in doubted:
        roll_under_traffic([subject])


def _lag(trial: Trial, ns: str) -> None:
    trial.do("traffic.actions.delay_endpoints", ns=ns, service=ALL_SERVICES, delay=LAG, duration=3600)


ROLLOUT = Incident(
    "rollout",
    "A rolling update, while the Service's endpoints follow its pods late.",
    _write,
    _predict,
    Replay(_replay),
    column=1,
)
