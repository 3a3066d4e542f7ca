"""Defines `rbac`, which prints the least permissions for faults."""

from collections.abc import Sequence

import click

from chaoskube_faults._cli.arguments.options import ChoiceOf, capability_names, on_a_cluster, var_option


@click.command()
@click.argument("families", nargs=-1, type=ChoiceOf(capability_names))
@click.option(
    "--experiment",
    "experiments",
    multiple=True,
    help="Print the permissions that this experiment needs. Can be repeated.",
)
@var_option
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    help="Allow faults only in this namespace. Can be repeated.  [default: all namespaces]",
)
@click.option(
    "--proxy-namespace",
    default="chaoskube-faults",
    show_default=True,
    help="The namespace for the service account, and for the pods that inject faults.",
)
@click.option(
    "--name", default="chaoskube-faults", show_default=True, help="The name of the service account and of its roles."
)
@on_a_cluster
def rbac(
    families: Sequence[str],
    experiments: Sequence[str],
    variables: Sequence[str],
    namespaces: Sequence[str],
    proxy_namespace: str,
    name: str,
) -> None:
    """Print the service account and roles that faults need, as YAML.

    Name groups of faults, such as registry or webhook, or give --experiment, to get only the permissions for those.
    """
    import yaml

    from chaoskube_faults._cli.arguments.experiments import parse_variables
    from chaoskube_faults._cli.arguments.names import Names
    from chaoskube_faults._cli.output.terminal import show_log
    from chaoskube_faults._inputs.values import validated
    from chaoskube_faults._runs.checks import roles
    from chaoskube_faults._runs.experiment_files import read_experiments

    show_log()
    validated(Names, {"name": name, "namespaces": [*namespaces, proxy_namespace]}, "rbac")
    wanted = roles.needs_of_families(families) if families or not experiments else frozenset()
    for experiment in read_experiments(experiments, parse_variables(variables)) if experiments else ():
        wanted |= roles.needs_of_experiment(experiment)
    print(yaml.safe_dump_all(roles.role_objects(wanted, name, namespaces, proxy_namespace), sort_keys=False), end="")
