"""Reads the experiments that a command names, with its `--var` and `--var-file`."""

import os
from collections.abc import Sequence
from pathlib import Path

from chaoslib import convert_vars

from chaoskube_faults._cli.arguments.options import INSIDE_OWN_SANDBOX
from chaoskube_faults._cli.output.terminal import errors, say
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.var_files import read_var_files
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.experiment_files import read_experiments, unused_values


def parse_variables(variables: Sequence[str]) -> Values:
    for text in variables:
        try:
            convert_vars([text])
        except ValueError:
            raise Refused(
                f"--var {text.partition('=')[0]} cannot be read: give KEY=VALUE, or KEY:TYPE=VALUE such as n:int=3."
            ) from None
    return {key.strip(): value for key, value in convert_vars(variables).items()}


def read_given(sources: Sequence[str], variables: Sequence[str], var_files: Sequence[Path]) -> list[Experiment]:
    files = read_var_files(var_files)
    experiments = read_experiments(sources, parse_variables(variables), files)
    if INSIDE_OWN_SANDBOX not in os.environ:  # it was said before the boot
        for warning in unused_values(experiments, files):
            say(warning, "yellow", errors)
    return experiments
