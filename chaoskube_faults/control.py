"""The Chaos Toolkit control. List it under an experiment's `controls`:

    {"name": "chaoskube", "provider": {"type": "python", "module": "chaoskube_faults.control"}}

It checks the whole experiment first, gathers evidence, undoes every fault on every way out, and writes the verdict
into the journal. Its arguments are `manifests`, `ns` and `abort_unless`: see docs/experiments.md.
"""

from pathlib import Path
from typing import Any

import click

from chaoskube_faults._cluster import Json
from chaoskube_faults._runs.supervisor import Supervisor, host

__all__ = [
    "after_activity_control",
    "after_experiment_control",
    "after_method_control",
    "before_activity_control",
    "before_experiment_control",
    "before_method_control",
    "before_rollback_control",
    "cleanup_control",
]


def before_experiment_control(
    context: Json, configuration: Json | None = None, secrets: Json | None = None, **arguments: Any
) -> None:
    if not host.supervisor:  # it may be listed both in the experiment and in the settings
        host.supervisor = Supervisor(context, configuration or {}, secrets or {})
        host.supervisor.begin({"provider": {"arguments": arguments}}, host.folder or _folder_under_chaos_run())


def before_method_control(context: Json, **_: Any) -> None:
    if host.supervisor:
        host.supervisor.before_method()


def before_activity_control(context: Json, **_: Any) -> None:
    if host.supervisor:
        host.supervisor.before_activity(context)


def after_activity_control(context: Json, state: Json | None = None, **_: Any) -> None:
    if host.supervisor:
        host.supervisor.after_activity(context, state)


def after_method_control(context: Json, **_: Any) -> None:
    if host.supervisor:
        host.supervisor.section = "after"


def before_rollback_control(context: Json, **_: Any) -> None:
    if host.supervisor:
        host.supervisor.before_rollbacks()


def after_experiment_control(context: Json, state: Json, **_: Any) -> None:
    if host.supervisor:
        try:
            host.supervisor.finish(state)
        except Exception:  # Chaos Toolkit swallows it, so the run must not look like a pass
            state["status"] = "failed"
            raise
        host.supervisor = None


def cleanup_control() -> None:
    if supervisor := host.supervisor:
        host.supervisor = None
        supervisor.close()


def _folder_under_chaos_run() -> Path | None:
    command = click.get_current_context(silent=True)
    source = command and command.params.get("source")
    return Path(source).absolute().parent if source else None
