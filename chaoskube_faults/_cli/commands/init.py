"""Defines `init`, which writes an experiment for a workload."""

import json
from pathlib import Path

import click

from chaoskube_faults._cli.arguments.options import ChoiceOf, incident_names, on_a_cluster
from chaoskube_faults._inputs import Refused


@click.command()
@click.argument("incident", type=ChoiceOf(incident_names))
@click.argument("workload")
@click.option("-n", "--namespace", default="default", show_default=True, help="The namespace of the workload.")
@click.option(
    "--canary",
    metavar="IMAGE",
    help="For the slow-pull incident, the image that a test pod pulls slowly.  [default: the workload's own]",
)
@click.option(
    "--as-audited",
    is_flag=True,
    help="Include every step that `audit --prove` runs for this incident. For slow-volume, that adds a node drain.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the experiment to this JSON or YAML file.  [default: WORKLOAD-INCIDENT.json]",
)
@on_a_cluster
def init(
    incident: str, workload: str, namespace: str, canary: str | None, as_audited: bool, output: Path | None
) -> None:
    """Write an experiment that tests a workload against an incident.

    WORKLOAD is written as for kubectl, such as deployment/web. It is read from the cluster, and nothing is changed
    there.
    """
    import yaml

    from chaoskube_faults._cli.arguments.names import Names
    from chaoskube_faults._cli.arguments.suggesting import on_the_same_cluster
    from chaoskube_faults._cli.output.terminal import errors, make_folder, say, show_log
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._incidents.from_cluster import find_node, find_workload
    from chaoskube_faults._incidents.scenarios import INCIDENTS
    from chaoskube_faults._incidents.shared_steps.draft import Draft
    from chaoskube_faults._inputs.values import validated

    show_log()
    validated(Names, {"namespaces": [namespace], "canary": canary}, "init")
    ctx = Context({}, {})
    ctx.namespace(namespace)
    found = find_workload(ctx, namespace, workload)
    draft = Draft(found, canary=canary, node=find_node(ctx, found), as_audited=as_audited)
    experiment = INCIDENTS[incident].experiment(draft)
    path = output or Path(f"{found.name}-{incident}.json")
    make_folder(path.parent)
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    try:
        with path.open("x") as file:
            file.write(
                yaml.safe_dump(experiment, sort_keys=False) if is_yaml else json.dumps(experiment, indent=2) + "\n"
            )
    except FileExistsError:
        raise Refused(
            f"The file {path} exists already, and was not overwritten. Choose another name with --output."
        ) from None
    say(
        f"Wrote {path}. To change how severe its fault is, or what its probes accept, edit its `configuration`. To "
        f"see what it would do, {on_the_same_cluster('plan', path)}"
    )
    for note in draft.notes:
        say(f"Note: {note}", "yellow", errors)
