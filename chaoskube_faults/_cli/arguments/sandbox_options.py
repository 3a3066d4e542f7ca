"""Declares the options that describe a sandbox."""

import click

from chaoskube_faults._cli.arguments.options import EXISTING, FOLDER, INPUT, together
from chaoskube_faults._cli.arguments.reading import reading_options
from chaoskube_faults._sandbox.programs.containerd_versions import DEFAULT_CONTAINERD, SUITE_OF_CONTAINERD

IMAGE_SOURCES = click.Choice(["loaded", "pull", "stand-in"])


containerd_option = click.option(
    "--containerd",
    type=click.Choice(list(SUITE_OF_CONTAINERD)),
    help=f"The sandbox's containerd version.  [default: {DEFAULT_CONTAINERD}]",
)


sandbox_options = together(
    click.option("--kubernetes", metavar="VERSION", help="The sandbox's Kubernetes version.  [default: 1.34]"),
    containerd_option,
    click.option("--nodes", type=int, help="How many nodes the sandbox has.  [default: 2, or what --apply needs]"),
    click.option("--kubelet", multiple=True, metavar="[NODE:]SETTING=VALUE", help="Such as node-1:maxPods=20."),
    click.option("--load", "archives", multiple=True, type=EXISTING, help="An image archive for the sandbox."),
    click.option(
        "--apply",
        "manifests",
        multiple=True,
        type=INPUT,
        help="Manifests to apply in the sandbox: a file, folder, kustomization, Helm chart, pipe or -.",
    ),
    click.option("-n", "--namespace", metavar="NAME", help="For the charts of --apply, and objects that name none."),
    reading_options,
    click.option(
        "--images",
        type=IMAGE_SOURCES,
        help="Where the images that were not loaded come from.  [default: loaded]",
    ),
    click.option(
        "--wait",
        type=click.IntRange(0, 86400),
        metavar="SECONDS",
        help="The longest wait for the workloads of --apply.  [default: 120]",
    ),
)


run_options = together(
    click.option("--sandbox", is_flag=True, help="Boot a throwaway cluster and run there."),
    click.option("--report-dir", type=FOLDER, help="Write journals, result.json, JUnit, Markdown and HTML here."),
    sandbox_options,
)
