"""The undo steps that a record can name. Each is idempotent, and raises `NotYet` until its work is verified."""

from collections.abc import Callable

from .kube import Api, Json
from .redirection import restore_webhooks
from .replacement import replace_pods


class NotYet(Exception):
    """Names what is still there."""


def _delete(api: Api, step: Json) -> list[str]:
    api.delete(step["path"])
    return []


def _replace_pods(api: Api, step: Json) -> list[str]:
    if remaining := replace_pods(api, step["ns"], step["fault"]):
        raise NotYet("; ".join(remaining))
    return []


_STEPS: dict[str, Callable[[Api, Json], list[str]]] = {
    "delete": _delete,
    "restore-webhooks": restore_webhooks,
    "replace-pods": _replace_pods,
}


def run_steps(api: Api, steps: list[Json], notes: set[str]) -> None:
    """Take the steps in order, and add to `notes` what the user should know."""
    for step in steps:
        notes.update(_STEPS[step["op"]](api, step))
