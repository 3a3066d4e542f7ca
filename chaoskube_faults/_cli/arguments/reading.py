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
    click.option("--values", multiple=True, type=INPUT, help="A values file for the Helm charts."),
    click.option("--set", "set_values", multiple=True, metavar="KEY=VALUE", help="A value for the Helm charts."),
    click.option("--release", metavar="NAME", help="The release name of the Helm charts."),
    click.option(
        "--api-versions", multiple=True, metavar="VERSION", help="An API that charts find in the cluster, as for helm."
    ),
    click.option(
        "--charts", multiple=True, type=click.Path(path_type=Path), metavar="DIR", help="Look here for named charts."
    ),
    click.option("--fetch", is_flag=True, default=None, help="Pull the charts and bases that are not on disk."),
    click.option("--exclude", multiple=True, metavar="GLOB", help="Leave these paths out."),
)


def read_options_from(given: Mapping[str, Any], kubernetes: str) -> "ReadOptions":
    """Check the values that `given` has under the names in `READING`."""
    from chaoskube_faults._sources import ReadOptions

    for number, pair in enumerate(given["set_values"], 1):
        if not re.match(r"[^=]+=", pair):  # it is not quoted, since it may be a secret
            raise Refused(f"--set number {number} is not KEY=VALUE, such as replicas=2.")
    for folder in given["charts"]:
        if not folder.is_dir():
            raise Refused(f"--charts {folder}: there is no such folder.")
    if not all(pattern.strip() for pattern in given["exclude"]):
        raise Refused("--exclude is empty, as an unset variable leaves it.")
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
        raise Refused(f"{option} is empty, as an unset variable leaves it.")
    if len(name) > longest or not re.fullmatch(pattern, name):
        raise Refused(f"{option} {name}: give at most {longest} lower-case letters, digits and inner hyphens.")
    return name
