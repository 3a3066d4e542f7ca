"""Defines `list`, which lists the shipped experiments."""

import click


@click.command("list")
def list_shipped() -> None:
    """List the built-in experiments, which `run` takes by name."""
    from chaoskube_faults._cli.output.terminal import print_table
    from chaoskube_faults._runs.experiment import Experiment
    from chaoskube_faults._runs.experiment_files import shipped_experiments

    contents = {name: Experiment.read(path).content for name, path in shipped_experiments().items()}
    rows = [(name, found["extensions"][0]["expected"], found["title"]) for name, found in sorted(contents.items())]
    print_table(("Name", "Expected verdict", "Title"), rows)
