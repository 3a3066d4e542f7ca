"""Completes the names of faults and their arguments in a shell."""

from contextlib import suppress

import click


def actions(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from . import fault_help

    return fault_help.actions(typed)


def arguments(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from . import fault_help

    return fault_help.arguments(ctx.params.get("action"), list(ctx.params.get("arguments") or ()), typed)


def adjustable(_ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE

    return [f"{key}=" for key in ADJUSTABLE if key.startswith(typed)]


def in_force(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from chaoskube_faults._faults.records.inventory import list_records
    from chaoskube_faults._inputs import Refused
    from chaoskube_faults._kube import ApiError
    from chaoskube_faults._kube.client.choosing import choosing
    from chaoskube_faults._kube.client.connect import connect

    with suppress(Refused, ApiError), choosing(ctx.params.get("kubeconfig"), ctx.params.get("context")):
        found = [fault for fault in list_records(connect()) if fault.state == "in force"]
        return sorted({word for f in found for word in (f.name, f.action or "") if word.startswith(typed)})
    return []
