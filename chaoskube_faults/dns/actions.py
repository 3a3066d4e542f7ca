"""Holds the faults in one workload's lookups."""

from typing import Annotated

from pydantic import AfterValidator, Field

from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, delay_strength
from chaoskube_faults._faults.mechanisms.detour import TO_DETOUR
from chaoskube_faults._inputs.values import Duration, Namespace, Several, Share, Text, matching, one_of
from chaoskube_faults._kube import units
from chaoskube_shared.behaviours.dns import Outcome
from chaoskube_shared.lines import Totals

from ._detour import ndots_of, plan_detour

__all__ = ["delay_dns", "fail_dns"]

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

    A hit is a query that was delayed. One lookup can take several in turn, and the result says how many. The workload's
    pods are replaced before the fault and again after it, within their budgets.
    """
    found = ctx.workload(ns, workload, with_budgets=True)

    def strength(totals: list[Totals]) -> list[Strength]:
        (entry,) = delay_strength(delay)(totals)
        lookup = next((one.lookup for one in totals if one.lookup), None)
        if entry["measured"] and lookup and lookup.queries > 1:
            entry["measured"] += (
                f"; with ndots:{ndots_of(found)}, a lookup of {lookup.name} takes {lookup.queries} queries in turn, "
                f"and so waits {'up to ' if share < 1 else ''}{units.format_seconds(lookup.queries * delay)}"
            )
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

    A hit is a query that failed. The workload's pods are replaced before the fault and again after it, within their
    budgets.
    """

    def strength(totals: list[Totals]) -> list[Strength]:
        return [Strength(asked=f"{share * 100:g}% of queries", measured=f"{sum(one.hits for one in totals)} failed")]

    found = ctx.workload(ns, workload, with_budgets=True)
    return plan_detour(
        ctx, found, _EFFECTS[outcome], duration, strength, names=list(names), share=share, outcome=outcome
    )
