"""Has a stand-in act out the facts that were stated about its program. It is pure."""

from chaoskube_faults._incidents.rollout.scenario import LISTENS_AFTER
from chaoskube_faults._incidents.shared_steps.requests import (
    ACTS_OUT_NEEDS,
    LONGEST_ACTED_REQUEST,
    REPLAYED_PORT,
    acted_request_seconds,
)
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._sandbox.stand_ins.rewriting import ports_of
from chaoskube_faults._sources.manifest import Manifest

from .batches import needs_by_its_facts, stated_needs
from .twin import annotate, doubt

_LONGEST_START = 60
_LONGEST_SERVING = 25
_AT_ONCE = 1  # a stand-in takes about this long by itself
_TIMINGS = ("initialDelaySeconds", "periodSeconds", "failureThreshold", "timeoutSeconds")


def has_a_timed_stop(workload: Workload) -> bool:
    """Tell whether its facts make the real length of its pause and its grace period matter."""
    return bool(acted_request_seconds(workload) or workload.facts.serves_after_sigterm)


def act_out_stop(twin: Manifest, stand_in: Json, workload: Workload) -> None:
    facts = workload.facts
    if seconds := acted_request_seconds(workload):
        stand_in["command"].append(f"--answers-after={seconds}")
    if facts.serves_after_sigterm:
        stand_in["command"].append(f"--serves-after-sigterm={min(facts.serves_after_sigterm, _LONGEST_SERVING)}")
    if facts.finishes_requests:
        stand_in["command"].append("--finishes-requests")
    if (facts.longest_request or 0) > LONGEST_ACTED_REQUEST:
        doubt(
            twin,
            f"The workload's setting longest-request is more than the {LONGEST_ACTED_REQUEST} s that a replay can "
            "act out.",
        )


def act_out_start(twin: Manifest, stand_in: Json, real: Json, seconds: float) -> None:
    """Have it listen late. A probe that can kill it meanwhile keeps its timings, and only then is the start as long."""
    key = "startupProbe" if real.get("startupProbe") else "livenessProbe"
    longest = LISTENS_AFTER
    if (probe := real.get(key)) and (ports := ports_of(stand_in)) and seconds > _AT_ONCE:
        stand_in[key] = {name: probe[name] for name in _TIMINGS if name in probe} | {"tcpSocket": {"port": ports[0]}}
        longest = _LONGEST_START
        if seconds > longest:
            doubt(
                twin,
                f"The workload's {key} was tried on a start of only {longest} s, which is less than its setting "
                "starts-in.",
            )
    if seconds > _AT_ONCE:
        stand_in["command"].append(f"--listens-after={min(seconds, longest)}")


def act_out_needs(twin: Manifest, workload: Workload) -> None:
    """Have it fail its requests while a Service that it needs is down, and start slowly if another one needs it."""
    listening = [container for container in twin.containers if ports_of(container)]
    if any(needs_by_its_facts(caller, workload) for caller in workload.callers):
        for stand_in in listening:  # or else it would be back before a probe can notice
            stand_in["command"].append(f"--listens-after={LISTENS_AFTER}")
    port = int(objects.annotations_of(twin.pod).get(REPLAYED_PORT, 0))
    server = next((container for container in listening if port in ports_of(container)), None)
    if not server or not (services := stated_needs(workload)):
        return
    annotate(twin, ACTS_OUT_NEEDS, "true")
    server["command"] += [
        f"--calls={one.name}.{one.ns}.svc.cluster.local.:{one.tcp_ports[0]['port']}" for one in services
    ]
    real = next(container for container in workload.pod.all_containers if container.name == server["name"])
    asked = real.raw.get("livenessProbe", {}).get("httpGet")
    if asked and workload.facts.request and asked.get("path", "/") == workload.facts.request.path:
        probe = {"httpGet": {"port": port}, "periodSeconds": 1, "timeoutSeconds": 10}
        server |= {"startupProbe": probe | {"failureThreshold": 300}, "livenessProbe": probe | {"failureThreshold": 2}}
