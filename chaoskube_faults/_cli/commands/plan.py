"""Defines `plan`, which shows what an experiment would do."""

from collections.abc import Sequence
from pathlib import Path

import click

from chaoskube_faults._cli.arguments.options import json_option, on_a_cluster, var_file_option, var_option


@click.command()
@click.argument("experiment")
@var_option
@var_file_option
@json_option
@on_a_cluster
def plan(experiment: str, variables: Sequence[str], var_files: Sequence[Path], as_json: bool) -> int:
    """Show what an experiment would do, without changing anything.

    It exits 2 if the experiment would be refused, for example for lack of a permission.
    """
    from chaoskube_faults._cli.arguments.experiments import read_given
    from chaoskube_faults._cli.output.plan import describe_plan, show_plan
    from chaoskube_faults._cli.output.terminal import print_json, show_log
    from chaoskube_faults._runs import EXIT_CODES

    show_log()
    plans = [describe_plan(chosen) for chosen in read_given([experiment], variables, var_files)]
    if as_json:
        print_json({"version": 1, "experiments": plans})
    for found in () if as_json else plans:
        show_plan(found)
    return EXIT_CODES["refused"] if any(found["blocked"] for found in plans) else 0
