"""Defines `doctor`, which says which faults a cluster supports."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from chaoskube_faults._cli.arguments.options import ChoiceOf, capability_names, json_option, on_a_cluster


@click.command()
@click.argument("families", nargs=-1, type=ChoiceOf(capability_names))
@click.option(
    "-n", "--namespace", default="default", show_default=True, help="Check for faults that target this namespace."
)
@click.option(
    "--live",
    is_flag=True,
    help="Also inject and remove one fault of each group (such as registry or DNS), aimed so that it affects no "
    "workload.",
)
@json_option
@on_a_cluster
def doctor(families: Sequence[str], namespace: str, live: bool, as_json: bool) -> int:
    """Check which faults can be injected into this cluster.

    For the others, it says what is missing. Name groups of faults, such as registry or webhook, to check only those.
    """
    from chaoskube_faults._cli.output.terminal import print_json, say, show_log
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._runs.checks.doctor import examine

    show_log()
    ctx = Context({}, {})
    cluster, findings = f"{ctx.api}, Kubernetes {ctx.api.version}", list(examine(ctx, namespace, families, live=live))
    ctx.run.close()
    if as_json:
        print_json({"version": 1, "cluster": cluster, "families": list(map(asdict, findings))})
    else:
        say(f"Cluster: {cluster}", "bold")
        for found in findings:
            if found.supported:
                say(f"{found.family}: supported", "green")
            else:
                say(f"{found.family}: not supported", "red")
            for line in found.problems + found.notes:
                say(f"  {line}")
    return 0 if all(found.supported for found in findings if found.required) else 1
