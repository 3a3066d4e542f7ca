"""Has a stand-in act out the facts that were stated about its program. It is pure."""

from chaoskube_faults._incidents.rollout.scenario import LISTENS_AFTER
from chaoskube_faults._incidents.shared_steps.requests import LONGEST_ACTED_REQUEST, acted_request_seconds
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._sandbox.stand_ins.rewriting import ports_of
from chaoskube_faults._sources.manifest import Manifest

from .twin import doubt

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
        doubt(twin, f"A stand-in's requests take {LONGEST_ACTED_REQUEST} s at most, and its longest-request is longer.")


def act_out_start(twin: Manifest, stand_in: Json, real: Json, seconds: float) -> None:
    """Have it listen late. A probe that can kill it meanwhile keeps its timings, and only then is the start as long."""
    key = "startupProbe" if real.get("startupProbe") else "livenessProbe"
    longest = LISTENS_AFTER
    if (probe := real.get(key)) and (ports := ports_of(stand_in)) and seconds > _AT_ONCE:
        stand_in[key] = {name: probe[name] for name in _TIMINGS if name in probe} | {"tcpSocket": {"port": ports[0]}}
        longest = _LONGEST_START
        if seconds > longest:
            doubt(twin, f"A stand-in starts within {longest} s, so its {key} was not tried on a longer start.")
    if seconds > _AT_ONCE:
        stand_in["command"].append(f"--listens-after={min(seconds, longest)}")
