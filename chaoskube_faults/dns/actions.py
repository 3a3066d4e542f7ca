"""Holds the faults in one workload's lookups."""

from typing import Annotated

from pydantic import AfterValidator, Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import Work, action, fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, delay_strength
from chaoskube_faults._faults.mechanisms.detour import TO_DETOUR
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Duration, Namespace, Several, Share, Text, matching, one_of
from chaoskube_faults._kube import units
from chaoskube_shared.behaviours.dns import DnsDetour, Outcome
from chaoskube_shared.lines import Totals

from ._detour import ndots_of, plan_detour

__all__ = ["delay_dns", "fail_dns", "restore_dns"]

type _HostName = Annotated[
    Text,
    matching(r"[A-Za-z0-9_*-]+(\.[A-Za-z0-9_*-]+)*\.?", "a host, such as redis or *.example.com, with no port"),
    AfterValidator(lambda name: name.lower().rstrip(".")),
]
_EFFECTS = {"servfail": "get SERVFAIL", "nxdomain": "get NXDOMAIN", "drop": "get no answer"}


@fault(TO_DETOUR)
def delay_dns(
    ctx: Context,
    ns: Namespace,
    workload: Text,
    delay: Annotated[Duration, Field(le=60)],
    names: Several[_HostName] = (),
    duration: Duration = 600,
    share: Share = 1,
) -> Plan:
    """Make each DNS query of one workload wait for `delay`, or only those for `names`, where `*` stands for any text.

    The result's `hits` counts the queries that were delayed. One lookup can take several in turn, and the result says
    how many. The workload's pods are evicted before the fault and again after it, within their PodDisruptionBudgets.
    """
    found = ctx.workload(ns, workload, with_budgets=True)

    def strength(totals: list[Totals]) -> list[Strength]:
        (entry,) = delay_strength(delay)(totals)
        lookup = next((one.lookup for one in totals if one.lookup), None)
        if entry["measured"] and lookup and lookup.queries > 1:
            in_turn = (
                f"; with ndots:{ndots_of(found)}, a lookup of {lookup.name} takes {lookup.queries} queries in turn, "
                f"and so waits {'up to ' if share < 1 else ''}{units.format_seconds(lookup.queries * delay)}"
            )
            entry["measured"] += in_turn
            entry["told"] += in_turn
        return [entry]

    effect = f"wait for {units.format_seconds(delay)}"
    return plan_detour(ctx, found, effect, duration, strength, names=list(names), share=share, delay=delay)


@fault(TO_DETOUR)
def fail_dns(
    ctx: Context,
    ns: Namespace,
    workload: Text,
    outcome: Annotated[Outcome, one_of(Outcome)] = "servfail",
    names: Several[_HostName] = (),
    duration: Duration = 600,
    share: Share = 1,
) -> Plan:
    """Make the DNS queries of one workload fail, or only those for `names`, where `*` stands for any text.

    The result's `hits` counts the queries that failed. The workload's pods are evicted before the fault and again after
    it, within their PodDisruptionBudgets.
    """

    def strength(totals: list[Totals]) -> list[Strength]:
        failed = sum(one.hits for one in totals)
        told = f"It failed {failed} of the workload's DNS queries"
        return [Strength(asked=f"{share * 100:g}% of queries", measured=f"{failed} failed", told=told)]

    found = ctx.workload(ns, workload, with_budgets=True)
    return plan_detour(
        ctx, found, _EFFECTS[outcome], duration, strength, names=list(names), share=share, outcome=outcome
    )


@action()
def restore_dns(ctx: Context) -> Work:
    """Answer DNS queries normally again, but keep the pods that met this run's DNS faults.

    Ending a DNS fault evicts those pods. So put this before a probe that checks whether they recover by themselves.
    """

    def do() -> Values:
        faults = [active for active in ctx.run.in_force() if isinstance(active.mechanism.rules, DnsDetour)]
        if not faults and not ctx.run.pacing.is_interactive:
            raise FaultError(
                "restore_dns has nothing to restore, because no DNS fault of this run is active. Start delay_dns or "
                "fail_dns in an earlier step, with a `duration` that lasts until this one."
            )
        for active in faults:
            active.change(has_begun=False)
        return {"restored": [active.result["name"] for active in faults]}

    return Work(summary="answer DNS queries normally again, and keep the pods", do=do)
