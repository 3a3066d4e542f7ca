"""Actions for faults of any family."""

from chaoskube_faults._activities.activity import Work, action
from chaoskube_faults._activities.context import Context
from chaoskube_faults._cluster import units
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Several, Text
from chaoskube_faults._lifecycle import FaultError
from chaoskube_faults._lifecycle.fault import Fault

__all__ = ["lift_faults", "wait_for_hits"]


@action(lifts=True)
def lift_faults(ctx: Context, actions: Several[Text] = ()) -> Work:
    """End this run's faults now and verify that they left nothing: all of them, or those that `actions` started."""

    def do() -> Values:
        chosen = [fault for fault in ctx.run.faults if not actions or fault.result["action"] in actions]
        if actions and not chosen:
            raise FaultError(f"This run has started no fault with {', '.join(actions)}.")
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
            raise FaultError("No fault of this run is in force.")
        for awaited in faults if every else faults[-1:]:
            _await_hits(awaited, at_least, within)
        return {"hits": faults[-1].result["hits"]}

    return Work(summary=f"wait for hit number {at_least} of {'every' if every else 'the latest'} fault", do=do)


def _await_hits(fault: Fault, at_least: int, within: float) -> None:
    result = fault.result
    fault.outpost.proxies.wait(lambda: result["hits"] >= at_least or result["ended"], within)
    if result["hits"] < at_least:
        waited = units.format_seconds(within)
        raise FaultError(f"{result['action']} had {result['hits']} hits after {waited}. {result['if_no_hits']}")
