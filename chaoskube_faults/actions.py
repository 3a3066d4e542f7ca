"""Actions for faults of any family."""

from chaoskube_faults._activities.activity import Work, action
from chaoskube_faults._activities.context import Context
from chaoskube_faults._cluster import units
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Several, Text
from chaoskube_faults._lifecycle import FaultError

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
def wait_for_hits(ctx: Context, at_least: Count = 1, within: Duration = 60) -> Work:
    """Wait until this run's latest fault has hit `at_least` requests. Fails if it has not within `within`."""

    def do() -> Values:
        if not (faults := ctx.run.in_force()):
            raise FaultError("No fault of this run is in force.")
        result = faults[-1].result
        faults[-1].outpost.proxies.wait(lambda: result["hits"] >= at_least or result["ended"], within)
        if result["hits"] < at_least:
            waited = units.format_seconds(within)
            raise FaultError(f"{result['action']} had {result['hits']} hits after {waited}. {result['if_no_hits']}")
        return {"hits": result["hits"]}

    return Work(summary=f"wait for the latest fault's hit number {at_least}", do=do)
