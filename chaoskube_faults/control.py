"""This is the Chaos Toolkit control. List it under an experiment's `controls`:

    {"name": "chaoskube", "provider": {"type": "python", "module": "chaoskube_faults.control"}}

It checks the whole experiment first, gathers evidence, undoes every fault on every way out, and writes the verdict
into the journal. Its arguments are `manifests`, `ns` and `abort_unless`: see docs/experiments.md.
"""

import logging
from pathlib import Path
from typing import Any

import click
from chaoslib.exceptions import InvalidActivity
from chaoslib.loader import parse_experiment_from_file

from chaoskube_faults._faults.lifecycle.run import RUN_KEY, Run
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._runs.checks.validation import certain_problems, problems_of_defaults
from chaoskube_faults._runs.supervisor import Supervisor
from chaoskube_faults._runs.verdicts.quoting import shorten_logged_error

__all__ = [
    "after_activity_control",
    "after_experiment_control",
    "after_method_control",
    "before_activity_control",
    "before_experiment_control",
    "before_method_control",
    "before_rollback_control",
    "cleanup_control",
    "validate_control",
]

_toolkit_log = logging.getLogger("chaostoolkit")


def validate_control(control: Document) -> None:
    """Check our activities' arguments for `chaos validate`.

    Chaos Toolkit hands this hook nothing of the experiment, so it reads the file that `chaos validate` was given.

    A run calls it too, and is checked later instead: with its variables, and with a journal that says `refused`.
    """
    command = click.get_current_context(silent=True)
    if not command or command.command.name != "validate" or not (source := command.params.get("source")):
        return
    if not Path(source).is_file():
        _toolkit_log.warning(
            "The arguments of the chaoskube-faults actions and probes were not validated, because that works only in "
            "a local file. Download the experiment, and validate that copy."
        )
        return
    experiment, arguments = parse_experiment_from_file(source), control["provider"].get("arguments") or {}
    OUTPUT.learn(experiment.get("secrets") or {}, experiment)
    try:
        problems = certain_problems(experiment, arguments)
    except (AttributeError, TypeError) as error:  # Chaos Toolkit has checked the shape of all else
        raise InvalidActivity(
            f"The `arguments` of the control {control['name']!r} have the wrong structure. They must be a mapping "
            f"that may hold `manifests`, `ns` and `abort_unless`: {error}"
        ) from error
    if problems:
        raise InvalidActivity(OUTPUT.text("\n".join(problems)))
    for problem in problems_of_defaults(experiment, arguments):
        _toolkit_log.warning(
            "A value in the experiment's `configuration` is not valid, so a run is refused unless it is given "
            "another value with --var: %s",
            OUTPUT.text(problem),
        )


def before_experiment_control(
    context: Document, configuration: Values | None = None, secrets: Values | None = None, **arguments: Any
) -> None:
    configuration = {} if configuration is None else configuration
    if RUN_KEY not in configuration:  # plain `chaos run`
        Run().adopt(configuration, _folders_under_chaos_run())
        _toolkit_log.addFilter(shorten_logged_error)
    if not _supervisor(configuration):  # it may be listed both in the experiment and in the settings
        Supervisor(Run.of(configuration), context, configuration, secrets or {}).begin(arguments)


def before_method_control(context: Document, configuration: Values | None = None, **_: Any) -> None:
    if supervisor := _supervisor(configuration):
        supervisor.before_method()


def before_activity_control(context: Document, configuration: Values | None = None, **_: Any) -> None:
    if supervisor := _supervisor(configuration):
        supervisor.activities.before(context)


def after_activity_control(
    context: Document, state: Document | None = None, configuration: Values | None = None, **_: Any
) -> None:
    if supervisor := _supervisor(configuration):
        supervisor.activities.after(context, state)


def after_method_control(context: Document, configuration: Values | None = None, **_: Any) -> None:
    if supervisor := _supervisor(configuration):
        supervisor.after_method()


def before_rollback_control(context: Document, configuration: Values | None = None, **_: Any) -> None:
    if supervisor := _supervisor(configuration):
        supervisor.before_rollbacks()


def after_experiment_control(context: Document, state: Document, configuration: Values | None = None, **_: Any) -> None:
    if supervisor := _supervisor(configuration):
        try:
            supervisor.finish(state)
        except Exception:  # Chaos Toolkit swallows it, so the run must not look like a pass
            state["status"] = "failed"
            raise


def cleanup_control() -> None:
    for run in Run.in_this_thread():
        if supervisor := Supervisor.of(run):
            supervisor.close()


def _supervisor(configuration: Values | None) -> Supervisor | None:
    return Supervisor.of(Run.of(configuration))


def _folders_under_chaos_run() -> list[Path]:
    command = click.get_current_context(silent=True)
    source = command and command.params.get("source")
    return [Path(source).absolute().parent] if source else []
