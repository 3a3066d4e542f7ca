"""Declares the options and argument types that several commands have."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click

from chaoskube_faults._inputs import Refused

type _Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

INSIDE_OWN_SANDBOX = "_CHAOSKUBE_IN_OWN_SANDBOX"
INSIDE_SANDBOX_EXEC = "_CHAOSKUBE_IN_SANDBOX_EXEC"
MISSPELT = "continously"  # `chaos run` still takes it
EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
# Not checked here: `run --sandbox` parses its command line again inside the sandbox, where a pipe is gone.
INPUT = click.Path(allow_dash=True, path_type=Path)
var_option = click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a variable of the experiment's `configuration`. Can be repeated.",
)
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["high", "medium", "low"], case_sensitive=False),
    help="Exit 1 only for findings of this severity or a higher one.  [default: medium]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def together(*decorators: _Decorator) -> _Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def on_a_cluster(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--kubeconfig` and `--context`, which hold for all that the command does. Put it right above the `def`."""

    @click.option(
        "--kubeconfig", type=EXISTING, metavar="FILE", help="Use this kubeconfig file in place of $KUBECONFIG."
    )
    @click.option("--context", metavar="NAME", help="Use this context of the kubeconfig.")
    @wraps(command)
    def chosen(kubeconfig: Path | None, context: str | None, **options: Any) -> Any:
        if kubeconfig is None and context is None:
            return command(**options)
        if options.get("sandbox"):
            raise Refused(
                "--kubeconfig and --context choose an existing cluster, so they do not go with --sandbox, which "
                "starts a temporary one. Give only one or the other."
            )
        if options.get("paths") or ("paths" in options and not (options["namespaces"] or options["all_namespaces"])):
            raise Refused(
                "--kubeconfig and --context are for reading a cluster with -n or -A, and not for files. Remove them "
                "to audit files, or give -n NAMESPACE or -A with no path to audit the cluster."
            )
        from chaoskube_faults._kube.client.choosing import choosing

        with choosing(kubeconfig, context):
            return command(**options)

    return chosen


def sandbox_in_use() -> Path | None:
    """Return the folder of the sandbox in use, unless KUBECONFIG has been pointed elsewhere since."""
    folder = Path(os.environ.get("CHAOSKUBE_SANDBOX", ""))
    return folder if folder.name and os.environ.get("KUBECONFIG") == str(folder / "kubeconfig") else None


def _export(_ctx: click.Context, _option: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Set the variables of `.env` files before any library reads them. The rerun inside a sandbox inherits them."""
    if paths and INSIDE_OWN_SANDBOX not in os.environ:
        from chaoskube_faults._inputs.var_files import read_var_files

        with suppress(Refused):  # the command reads them again, and then also tells its reports
            kept = ("KUBECONFIG", "KUBERNETES_CONTEXT") if sandbox_in_use() else ()
            os.environ.update((key, text) for key, text in read_var_files(paths).environment.items() if key not in kept)
    return paths


var_file_option = click.option(
    "--var-file",
    "var_files",
    multiple=True,
    type=click.Path(path_type=Path),
    callback=_export,
    metavar="FILE",
    help="Read the experiment's variables and secrets from this JSON, YAML or .env file. --var overrides it.",
)
strategy_options = together(
    click.option(
        "--hypothesis-strategy",
        type=click.Choice(
            ["default", "before-method-only", "after-method-only", "during-method-only", "continuously", MISSPELT]
        ),
        metavar="STRATEGY",
        help="When to run the probes of the steady-state hypothesis: default (before and after the method), "
        "before-method-only, after-method-only, during-method-only or continuously.",
    ),
    click.option(
        "--hypothesis-frequency",
        type=float,
        metavar="SECONDS",
        help="The pause between two checks of the hypothesis, for a strategy that checks it during the method.  "
        "[default: 1]",
    ),
    click.option(
        "--fail-fast",
        is_flag=True,
        help="Stop the experiment as soon as a check of the hypothesis fails during the method.",
    ),
    click.option(
        "--rollback-strategy",
        type=click.Choice(["default", "always", "never", "deviated"]),
        help="When to run the experiment's own `rollbacks`. The injected faults are removed in any case.  [default: "
        "always]",
    ),
)


class ChoiceOf(click.Choice[str]):
    """Offers the keys of a table, which is imported only when they are needed."""

    def __init__(self, load: Callable[[], Iterable[str]]) -> None:
        self._load = load
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._load())


def incident_names() -> Iterable[str]:
    from chaoskube_faults._incidents.scenarios import INCIDENTS

    return INCIDENTS


def capability_names() -> Iterable[str]:
    from chaoskube_faults._families import CAPABILITIES

    return CAPABILITIES


def with_verbose(command: click.Command) -> click.Command:
    """Add `--verbose` to the command and to every command under it."""

    def turn_on(_ctx: click.Context, _option: click.Parameter, given: bool) -> None:
        if given:
            from chaoskube_faults._cli.output.terminal import show_debug_log

            show_debug_log()

    help_text = "Also log each Kubernetes API call, and what the pods that inject faults report. Secrets are hidden."
    command.params.append(
        click.Option(["--verbose"], is_flag=True, expose_value=False, callback=turn_on, help=help_text)
    )
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        with_verbose(inner)
    return command
