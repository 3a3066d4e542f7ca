"""Declares `audit` and its options. Its work is in `audit.py`, which is loaded only when it runs."""

from pathlib import Path
from typing import Any

import click

from chaoskube_faults._cli.arguments.options import (
    EXISTING,
    FOLDER,
    INPUT,
    fail_on_option,
    json_option,
    on_a_cluster,
)
from chaoskube_faults._cli.arguments.reading import reading_options
from chaoskube_faults._cli.arguments.report_dir import AuditCommand
from chaoskube_faults._cli.arguments.sandbox_options import IMAGE_SOURCES, containerd_option
from chaoskube_faults._incidents.audited import AUDITED_NAMES


@click.command(cls=AuditCommand)
@click.argument("paths", nargs=-1, type=INPUT)
@click.option(
    "--config",
    "config_file",
    type=EXISTING,
    metavar="FILE",
    help="A file of paths and options.  [default: chaoskube-faults.yaml, if it is there]",
)
@reading_options
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    help="With PATHS, the namespace of charts and of objects that name none. Without PATHS, audit this namespace of "
    "your cluster.",
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Audit all of your cluster except its system namespaces.")
@click.option(
    "--incident",
    "incidents",
    multiple=True,
    type=click.Choice(AUDITED_NAMES),
    help="Check only this incident. May be given several times.",
)
@click.option("--shard", metavar="K/N", help="Split the workloads into N parts for parallel jobs, and audit part K.")
@fail_on_option
@click.option("--base", metavar="REF", help="Fail only on what is new or worse since this git commit.")
@click.option(
    "--baseline",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file of accepted findings, which do not fail the audit.",
)
@click.option(
    "--update-baseline",
    is_flag=True,
    help="Make the --baseline file accept what breaks now. Its reasons and comments are kept.",
)
@click.option(
    "--prove",
    is_flag=True,
    help="Test each prediction: run the incident in a sandbox, which is a throwaway local cluster.",
)
@click.option(
    "--no-reuse",
    is_flag=True,
    help="With --prove, test every workload now. Take no result from an earlier run, or from an equal workload.",
)
@click.option(
    "--fix-dir",
    type=FOLDER,
    help="Write the fixes into this folder, as kustomize patches or Helm values. With --prove, test them too.",
)
@click.option(
    "--experiment-dir",
    type=FOLDER,
    help="Write a Chaos Toolkit experiment into this folder for each finding that breaks.",
)
@click.option("--report-dir", type=FOLDER, help="Write audit.json, HTML, JUnit, Markdown, SARIF and a baseline here.")
@click.option(
    "--kubernetes",
    metavar="VERSION",
    help="The Kubernetes version to predict for, and to run in the sandbox.  [default: 1.34]",
)
@containerd_option
@click.option(
    "--load",
    "archives",
    multiple=True,
    type=EXISTING,
    help="An image archive, as from docker save, for --prove to run.",
)
@click.option(
    "--images",
    type=IMAGE_SOURCES,
    help="What --prove runs for an image that --load does not give: nothing (loaded), the real one (pull), or a "
    "small test server (stand-in).  [default: stand-in]",
)
@json_option
@on_a_cluster
def audit(**options: Any) -> int:
    """Say which workloads break under which incident, and what to change. It never writes to your cluster.

    PATHS are manifests, folders, repositories, kustomizations, Helm charts, or - for standard input.
    """
    from .audit import audit

    return audit(**options)
