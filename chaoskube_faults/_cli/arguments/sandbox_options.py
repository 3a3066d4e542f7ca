"""Declares the options that describe a sandbox."""

import click

from chaoskube_faults._cli.arguments.options import EXISTING, FOLDER, INPUT, together
from chaoskube_faults._cli.arguments.reading import reading_options
from chaoskube_faults._sandbox.programs.containerd_versions import DEFAULT_CONTAINERD, SUITE_OF_CONTAINERD

IMAGE_SOURCES = click.Choice(["loaded", "pull", "stand-in"])


containerd_option = click.option(
    "--containerd",
    type=click.Choice(list(SUITE_OF_CONTAINERD)),
    help=f"The containerd version of the sandbox (the temporary local cluster).  [default: {DEFAULT_CONTAINERD}]",
)


sandbox_options = together(
    click.option(
        "--kubernetes",
        metavar="VERSION",
        help="The Kubernetes version of the sandbox (the temporary local cluster).  [default: 1.34]",
    ),
    containerd_option,
    click.option("--nodes", type=int, help="How many nodes the sandbox has.  [default: 2, or what --apply needs]"),
    click.option(
        "--kubelet",
        multiple=True,
        metavar="[NODE:]SETTING=VALUE",
        help="Change a kubelet setting on all nodes of the sandbox, or on one, such as node-1:maxPods=20.",
    ),
    click.option(
        "--load",
        "archives",
        multiple=True,
        type=EXISTING,
        help="Load this `docker save` or OCI image archive into the sandbox's registry.",
    ),
    click.option(
        "--apply",
        "manifests",
        multiple=True,
        type=INPUT,
        help="Apply these manifests in the sandbox first: a file, folder, kustomization or Helm chart, or - for "
        "standard input.",
    ),
    click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The namespace for the Helm charts of --apply, and for its objects that name none.",
    ),
    reading_options,
    click.option(
        "--images",
        type=IMAGE_SOURCES,
        help="What to do for images that --load did not provide: `loaded` uses only loaded images, `pull` downloads "
        "them, and `stand-in` runs a small test server in their place.  [default: loaded]",
    ),
    click.option(
        "--wait",
        type=click.IntRange(0, 86400),
        metavar="SECONDS",
        help="How long to wait for the workloads of --apply to become Ready.  [default: 120]",
    ),
)


run_options = together(
    click.option(
        "--sandbox",
        is_flag=True,
        help="Run in a sandbox: a temporary local Kubernetes cluster that is started for this command.",
    ),
    click.option(
        "--report-dir",
        type=FOLDER,
        help="Write the reports into this folder: HTML, Markdown, JUnit XML, result.json and Chaos Toolkit's journals.",
    ),
    sandbox_options,
)
