"""Defines `find-limit`, which bisects a variable to where a hypothesis breaks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from chaoskube_faults._cli.arguments.options import on_a_cluster, var_file_option
from chaoskube_faults._cli.arguments.report_dir import RunCommand
from chaoskube_faults._cli.arguments.sandbox_options import run_options
from chaoskube_faults._inputs import Refused, suggestion

if TYPE_CHECKING:
    from chaoskube_faults._runs.experiment import Experiment


@click.command("find-limit", cls=RunCommand)
@click.argument("experiment")
@click.option(
    "--var",
    "variables",
    multiple=True,
    required=True,
    metavar="NAME",
    help="The variable of the experiment's `configuration` to search over. --var KEY=VALUE sets any other variable.",
)
@var_file_option
@click.option(
    "--from", "low", required=True, metavar="VALUE", help="One end of the range to search, such as 256kbit/s or 1s."
)
@click.option("--to", "high", required=True, metavar="VALUE", help="The other end of the range to search.")
@click.option(
    "--require",
    "required",
    metavar="VALUE",
    help="Exit 1 unless the experiment's probes pass with the variable at this value.",
)
@click.option(
    "--precision",
    type=click.FloatRange(1, 50),
    default=15,
    show_default=True,
    help="Stop the search once a passing and a failing value are within this many percent of each other.",
)
@run_options
@on_a_cluster
def find_limit(
    experiment: str,
    variables: Sequence[str],
    var_files: Sequence[Path],
    low: str,
    high: str,
    required: str | None,
    precision: float,
    report_dir: Path | None,
    **sandbox: Any,
) -> int:
    """Find how strong a fault can get before the probes fail.

    It runs EXPERIMENT several times, with values of one variable between --from and --to, and halves the range each
    time.
    """
    from chaoskube_faults._cli import sandboxing
    from chaoskube_faults._cli.arguments.experiments import read_given
    from chaoskube_faults._cli.output.terminal import console, print_table, say, show_log
    from chaoskube_faults._cli.running.live import Facilitator
    from chaoskube_faults._cli.running.series import Series
    from chaoskube_faults._kube.client.connect import configure_chaosk8s
    from chaoskube_faults._runs.bisection import Search

    show_log(console, "    ")
    names = [text for text in variables if "=" not in text]
    with (series := Series(report_dir)).reading():
        chosen = read_given([experiment], [text for text in variables if "=" in text], var_files)
        if len(names) != 1 or len(chosen) != 1:
            raise Refused(
                "find-limit takes one experiment, and exactly one --var NAME without a value, which is the variable "
                "to search over. For example: find-limit slow.yaml --var delay --from 1s --to 30s"
            )
        if (name := names[0]) not in (known := chosen[0].declared):
            raise Refused(
                f"--var {name} names a variable that is not in the experiment's "
                f"`configuration`{suggestion(name, known)}"
            )
        search = Search(name, low, high, precision / 100, required, accepts=lambda value: _is_valid(trial(value)))

    def trial(value: str) -> Experiment:
        varied = chosen[0].with_variables({name: value})
        return replace(varied, content=varied.content | {"title": f"{name} = {value}"})

    series.check([trial(value) for value in (low, high, required) if value])
    if (code := sandboxing.rerun_inside(**sandbox)) is not None:
        return code
    configure_chaosk8s()
    with (facilitator := Facilitator(stepping=False)).attending():
        limit = search.run(lambda value: series.run(trial(value), facilitator.new_run()))
    say()
    print_table(
        (name, "Verdict"), [(t["value"], t["verdict"]) for t in sorted(limit["trials"], key=lambda t: t["number"])]
    )
    say(f"\n{limit['message']}", "bold")
    series.close(limit)
    return limit["exit_code"]


def _is_valid(experiment: Experiment) -> bool:
    with suppress(Refused):
        experiment.check()
        return True
    return False
