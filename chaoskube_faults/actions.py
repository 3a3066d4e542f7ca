"""Holds the actions for faults of any family."""

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.activity import Work, action
from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.fault import BY_FACILITATOR, ActiveFault, as_pairs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Rate, Seconds, Several, Share, Text, Whole
from chaoskube_faults._kube import units

__all__ = ["adjust_fault", "lift_faults", "wait_for_hits"]


@action()
def adjust_fault(
    ctx: Context,
    action: Text | None = None,
    bandwidth: Rate | None = None,
    delay: Seconds | None = None,
    jitter: Seconds | None = None,
    share: Share | None = None,
    times: Count | None = None,
    retry_after: Seconds | None = None,
    seconds: Whole | None = None,
    hold: Seconds | None = None,
    duration: Duration | None = None,
) -> Work:
    """Change the strength of this run's latest fault, or of the latest that `action` started, with no gap in it.

    Each argument means what it does for that fault, but `duration` is the time that it has left from now.
    """
    given = locals()
    if not (changes := {key: given[key] for key in ADJUSTABLE if given[key] is not None}):
        raise Refused(f"adjust_fault: give what to change: {', '.join(ADJUSTABLE)}")

    def do() -> Values:
        faults = [fault for fault in ctx.run.in_force() if action in (None, fault.result["action"])]
        if not faults or not (adjuster := faults[-1].adjuster):
            return _lacking(ctx, f"This run has no {action or 'fault'} in force.")
        return {"adjusted": faults[-1].result["name"], "to": adjuster.adjust(changes | {"allow": [*ctx.allowed]}, "")}

    return Work(summary=f"change {action or 'the latest fault'} to {as_pairs(changes)}", do=do)


@action(lifts=True)
def lift_faults(ctx: Context, actions: Several[Text] = ()) -> Work:
    """End this run's faults now and verify that they left nothing: all of them, or those that `actions` started."""

    def do() -> Values:
        chosen = [fault for fault in ctx.run.faults if not actions or fault.result["action"] in actions]
        if actions and not chosen:
            return _lacking(ctx, f"This run has started no fault with {', '.join(actions)}.")
        ctx.run.lift(chosen)
        if residue := [line for fault in chosen for line in fault.stop()]:
            raise FaultError(" ".join(residue))
        return {"lifted": [fault.result["name"] for fault in chosen]}

    return Work(summary=f"lift {', '.join(actions) or 'all faults'}", do=do)


@action()
def wait_for_hits(ctx: Context, at_least: Count = 1, within: Duration = 60, every: bool = False) -> Work:
    """Wait until this run's latest fault, or `every` one in force, has `at_least` hits. Fails after `within`."""

    def do() -> Values:
        if not (faults := ctx.run.in_force()):
            return _lacking(ctx, "No fault of this run is in force.")
        for awaited in faults if every else faults[-1:]:
            _await_hits(awaited, at_least, within)
        return {"hits": faults[-1].result["hits"]}

    return Work(summary=f"wait for hit number {at_least} of {'every' if every else 'the latest'} fault", do=do)


def _lacking(ctx: Context, problem: str) -> Values:
    """Fail for want of a fault, unless people may lift faults and skip steps in this run."""
    if not ctx.run.pacing.is_interactive:
        raise FaultError(problem)
    log.info("%s", problem)
    return {}


def _await_hits(fault: ActiveFault, at_least: int, within: float) -> None:
    result = fault.result
    fault.installation.proxies.wait(lambda: result["hits"] >= at_least or result["ended"], within)
    if result["hits"] < at_least and fault.end_reason != BY_FACILITATOR:
        waited = units.format_seconds(within)
        raise FaultError(f"{result['action']} had {result['hits']} hits after {waited}. {result['if_no_hits']}")
