"""Every command and its options. Each imports its work only when it runs, which keeps `--help` quick."""

import traceback
from pathlib import Path
from typing import Any

import click

from chaoskube_faults._inputs import Refused

from . import garbage
from .live_commands import LIVE_COMMANDS
from .options import (
    EXISTING,
    ChoiceOf,
    json_option,
    on_a_cluster,
    strategy_options,
    together,
    var_file_option,
    with_verbose,
)
from .sandbox_commands import IMAGE_SOURCES, INPUT, containerd_option, sandbox, sandbox_options

_FOLDER = click.Path(file_okay=False, path_type=Path)
_FAMILIES = ChoiceOf("CAPABILITIES")
_INCIDENTS = ChoiceOf("INCIDENTS")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        """A command returns its exit code."""
        garbage.collect_less()
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from chaoskube_faults._kube import ApiError

            from .output.terminal import complain

            if not isinstance(error, Refused | ApiError):
                complain(traceback.format_exc().rstrip())
                ctx.exit(3)  # Python's own 1 would read as a deviation
            complain(error)
            ctx.exit(2)


_run_options = together(
    click.option("--sandbox", is_flag=True, help="Boot a throwaway cluster and run there."),
    click.option("--report-dir", type=_FOLDER, help="Write journals, result.json, JUnit, Markdown and HTML here."),
    sandbox_options,
)
_variables = click.option("--var", "variables", multiple=True, metavar="KEY=VALUE", help="Set a configuration value.")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="chaoskube-faults", prog_name="chaoskube-faults")
def main() -> None:
    """Replay Kubernetes incidents: slow or failing registries, slow webhooks and volumes, extreme grace periods.

    Exit codes: 0 held, 1 deviated, 2 bad input or refused, 3 inconclusive, 4 unclean.
    """


@main.command()
@click.argument("paths", nargs=-1, type=INPUT)
@click.option("--values", multiple=True, type=INPUT, help="A values file for the Helm charts.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Read this namespace of the cluster.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Read all of the cluster but its system namespaces.")
@click.option("--incident", "incidents", multiple=True, type=ChoiceOf("AUDITED"), help="Only this incident.")
@click.option("--shard", metavar="K/N", help="Only the Kth of N parts of the workloads.")
@click.option("--baseline", type=EXISTING, help="A file of accepted findings.")
@click.option("--prove", is_flag=True, help="Replay each incident in a sandbox.")
@click.option("--fix-dir", type=_FOLDER, help="Write the fixes here. With --prove, verify them.")
@click.option("--experiment-dir", type=_FOLDER, help="Write an experiment here for each finding that breaks.")
@click.option("--report-dir", type=_FOLDER, help="Write audit.json, HTML, JUnit, Markdown, SARIF and a baseline here.")
@click.option("--kubernetes", metavar="VERSION", help="For charts and the sandbox.  [default: 1.34]")
@containerd_option
@click.option("--load", "archives", multiple=True, type=EXISTING, help="An image archive for the sandbox.")
@click.option("--images", type=IMAGE_SOURCES, help="Where the other images come from.  [default: stand-in]")
@json_option
@on_a_cluster
def audit(**options: Any) -> int:
    """Say which workloads break under which incident, and what to change. It never writes to your cluster.

    PATHS are manifests, folders, kustomizations, Helm charts or -.
    """
    from .commands.audit import audit

    return audit(**options)


@main.command()
@click.argument("experiments", nargs=-1, required=True)
@_variables
@var_file_option
@strategy_options
@click.option("--step", is_flag=True, help="Wait for a key before each step of the method.")
@click.option("--one-at-a-time", is_flag=True, help="On a sandbox too, run no experiments side by side.")
@click.option("--as-expected", is_flag=True, help="Exit 0 if each verdict is the one that its experiment expects.")
@_run_options
@on_a_cluster
def run(**options: Any) -> int:
    """Run experiments: files, folders, or shipped ones by name."""
    from .running import run

    return run(**options)


@main.command("find-limit")
@click.argument("experiment")
@click.option(
    "--var", "variables", multiple=True, required=True, metavar="NAME", help="What to vary. KEY=VALUE sets another."
)
@var_file_option
@click.option("--from", "low", required=True, metavar="VALUE", help="One end, such as 256kbit/s or 1s.")
@click.option("--to", "high", required=True, metavar="VALUE", help="The other end.")
@click.option("--require", "required", metavar="VALUE", help="Exit 1 unless the hypothesis holds at this value.")
@click.option(
    "--precision", type=click.FloatRange(1, 50), default=15, show_default=True, help="The gap to stop at, in percent."
)
@_run_options
@on_a_cluster
def find_limit(**options: Any) -> int:
    """Bisect one variable to where the hypothesis breaks."""
    from .running import find_limit

    return find_limit(**options)


@main.command()
@click.argument("experiment")
@_variables
@var_file_option
@json_option
@on_a_cluster
def plan(**options: Any) -> int:
    """Show what an experiment would do. It only reads."""
    from .inspecting import plan

    return plan(**options)


@main.command()
@click.argument("families", nargs=-1, type=_FAMILIES)
@click.option("-n", "--namespace", default="default", show_default=True, help="The namespace that faults will target.")
@click.option("--live", is_flag=True, help="Also inject and undo each fault, with a selection that matches nothing.")
@json_option
@on_a_cluster
def doctor(**options: Any) -> int:
    """Say which faults this cluster supports."""
    from .inspecting import doctor

    return doctor(**options)


@main.command()
@click.argument("families", nargs=-1, type=_FAMILIES)
@click.option("--experiment", "experiments", multiple=True, help="Only what this experiment needs.")
@_variables
@click.option("-n", "--namespace", "namespaces", multiple=True, help="A namespace to target.  [default: any]")
@click.option("--proxy-namespace", default="chaoskube-faults", show_default=True)
@click.option("--name", default="chaoskube-faults", show_default=True, help="Of the service account and the roles.")
@on_a_cluster
def rbac(**options: Any) -> None:
    """Print the least permissions for fault families, as YAML."""
    from .writing import rbac

    rbac(**options)


@main.command()
@click.argument("incident", type=_INCIDENTS)
@click.argument("workload")
@click.option("-n", "--namespace", default="default", show_default=True)
@click.option("--canary", metavar="IMAGE", help="For slow-pull, the image to pull.  [default: the workload's]")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: WORKLOAD-INCIDENT.json]"
)
@on_a_cluster
def init(**options: Any) -> None:
    """Write an experiment for a workload, such as deployment/web."""
    from .writing import init

    init(**options)


@main.command()
@click.argument("journals", nargs=-1, required=True, type=EXISTING)
@click.option("--report-dir", type=_FOLDER, default="reports", show_default=True)
def report(**options: Any) -> int:
    """Write reports from the journals of `chaos run`, or one from the audit.json files of several audits."""
    from .writing import report

    return report(**options)


@main.command("list")
def list_() -> None:
    """List the shipped experiments."""
    from .inspecting import list_shipped

    list_shipped()


for command in (*LIVE_COMMANDS, sandbox):
    main.add_command(command)
with_verbose(main)
