"""Holds the actions for faults of any family."""

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.activity import Work, action
from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.fault import BY_FACILITATOR, ActiveFault, as_pairs
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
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
    """Change a fault of this run while it is active, such as its delay, without interrupting it.

    It changes the fault that was started last, or the last one that was started by the action named in `action`. Each
    argument means what it means for that fault, except that `duration` is the time for which the fault goes on from
    now.
    """
    given = locals()
    if not (changes := {key: given[key] for key in ADJUSTABLE if given[key] is not None}):
        raise Refused(
            f"adjust_fault was given nothing to change. Give a new value for one of: {', '.join(ADJUSTABLE)}."
        )

    def do() -> Values:
        faults = [fault for fault in ctx.run.in_force() if action in (None, fault.result["action"])]
        if not faults or not (adjuster := faults[-1].adjuster):
            return _lacking(
                ctx,
                f"adjust_fault has nothing to change, because no {action or 'fault'} of this run is active. Start the "
                "fault in an earlier step, with a `duration` that lasts until this one.",
            )
        return {"adjusted": faults[-1].result["name"], "to": adjuster.adjust(changes | {"allow": [*ctx.allowed]}, "")}

    return Work(summary=f"change {action or 'the latest fault'} to {as_pairs(changes)}", do=do)


@action(lifts=True)
def lift_faults(ctx: Context, actions: Several[Text] = ()) -> Work:
    """End this run's faults now, and verify that they left nothing behind in the cluster.

    `actions` limits that to the faults that were started by the named actions, such as `throttle_registry`.
    """

    def do() -> Values:
        chosen = [fault for fault in ctx.run.faults if not actions or fault.result["action"] in actions]
        if actions and not chosen:
            return _lacking(
                ctx,
                f"lift_faults has nothing to end, because this run has started no fault with {', '.join(actions)}. "
                "Check the names in its `actions` argument.",
            )
        ctx.run.lift(chosen)
        if residue := [line for fault in chosen for line in fault.stop()]:
            raise FaultError(" ".join(residue))
        return {"lifted": [fault.result["name"] for fault in chosen]}

    return Work(summary=f"end {', '.join(actions) or 'all faults'}", do=do)


@action()
def wait_for_hits(ctx: Context, at_least: Count = 1, within: Duration = 60, every: bool = False) -> Work:
    """Wait until the fault that was started last has taken effect `at_least` times, and fail if `within` passes first.

    Each fault says what counts, such as a delayed webhook call or a slowed download. With `every`, it waits for all of
    this run's active faults.
    """

    def do() -> Values:
        if not (faults := ctx.run.in_force()):
            return _lacking(
                ctx,
                "wait_for_hits has nothing to wait for, because no fault of this run is active. Start a fault in an "
                "earlier step, with a `duration` that lasts until this one.",
            )
        for awaited in faults if every else faults[-1:]:
            _await_hits(awaited, at_least, within)
        return {"hits": faults[-1].result["hits"]}

    return Work(
        summary=f"wait until {'every' if every else 'the latest'} fault has taken effect {counted(at_least, 'time')}",
        do=do,
    )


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
        raise FaultError(
            f"The fault {result['action']} had taken effect {counted(result['hits'], 'time')} after {waited}, and "
            f"wait_for_hits needs {at_least}. {result['if_no_hits']}"
        )
