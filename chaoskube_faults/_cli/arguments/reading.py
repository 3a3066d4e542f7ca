"""Declares the options that say how paths are read. `audit` and `--apply` share them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from chaoskube_faults._cli.arguments.options import INPUT, together
from chaoskube_faults._inputs import Refused

if TYPE_CHECKING:
    from chaoskube_faults._sources import ReadOptions

# The parameters of `reading_options`, and that of -n, whose meaning differs between commands.
READING = ("values", "set_values", "release", "namespace", "api_versions", "charts", "fetch", "exclude")
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LONGEST_NAMESPACE, _LONGEST_RELEASE = 63, 53

reading_options = together(
    click.option(
        "--values",
        multiple=True,
        type=INPUT,
        help="Render Helm charts with this values file, as helm does. Can be repeated.",
    ),
    click.option(
        "--set",
        "set_values",
        multiple=True,
        metavar="KEY=VALUE",
        help="Render Helm charts with this value, as helm does. Can be repeated.",
    ),
    click.option("--release", metavar="NAME", help="Render Helm charts with this release name."),
    click.option(
        "--api-versions",
        multiple=True,
        metavar="VERSION",
        help="Render Helm charts as if the cluster had this API version, as helm does.",
    ),
    click.option(
        "--charts",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Look in this folder for the Helm charts that Flux, Argo CD or kustomize files refer to.",
    ),
    click.option(
        "--fetch", is_flag=True, default=None, help="Download the Helm charts and kustomize bases that are not on disk."
    ),
    click.option(
        "--exclude", multiple=True, metavar="GLOB", help="Do not read the files and folders that match this pattern."
    ),
)


def read_options_from(given: Mapping[str, Any], kubernetes: str) -> "ReadOptions":
    """Check the values that `given` has under the names in `READING`."""
    from chaoskube_faults._sources import ReadOptions

    for number, pair in enumerate(given["set_values"], 1):
        if not re.match(r"[^=]+=", pair):  # it is not quoted, since it may be a secret
            raise Refused(
                f"--set number {number} is not KEY=VALUE, such as replicas=2. Its text is not shown, since it may be "
                "a secret."
            )
    for folder in given["charts"]:
        if not folder.is_dir():
            raise Refused(f"--charts {folder}: there is no such folder. Give a folder that holds Helm charts.")
    if not all(pattern.strip() for pattern in given["exclude"]):
        raise Refused(
            "--exclude is empty, perhaps because a shell variable is not set. Give a pattern, or leave the option out."
        )
    versions = (version.strip() for text in given["api_versions"] for version in text.split(","))
    return ReadOptions(
        values=tuple(given["values"]),
        set_values=tuple(given["set_values"]),
        release=_name("--release", given["release"], rf"{_LABEL}(\.{_LABEL})*", _LONGEST_RELEASE),
        namespace=_name("-n", given["namespace"], _LABEL, _LONGEST_NAMESPACE),
        api_versions=tuple(filter(None, versions)),
        kubernetes=kubernetes,
        charts=tuple(given["charts"]),
        fetch=bool(given["fetch"]),
        exclude=tuple(pattern.strip() for pattern in given["exclude"]),
    )


def _name(option: str, text: str | None, pattern: str, longest: int) -> str | None:
    if text is None:
        return None
    if not (name := text.strip()):
        raise Refused(
            f"{option} is empty, perhaps because a shell variable is not set. Give a name, or leave the option out."
        )
    if len(name) > longest or not re.fullmatch(pattern, name):
        raise Refused(
            f"{option} {name} is not a valid name: give at most {longest} lower-case letters, digits and inner hyphens."
        )
    return name
