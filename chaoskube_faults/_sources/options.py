"""What the user says about how to read the paths."""

from dataclasses import dataclass, field
from pathlib import Path

from chaoskube_faults._kube.api_versions import NEWEST

from .selection import Selection


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """`values`, `set_values` and `release` are for the charts that no HelmRelease or Application installs.

    Every path here is trusted, and so is `fetch`. Take neither from a file in the repository without a check.
    """

    values: tuple[Path, ...] = ()
    set_values: tuple[str, ...] = field(default=(), repr=False)  # each as helm's --set takes it
    release: str | None = None
    namespace: str | None = None  # of such a release, and of every object that names none
    api_versions: tuple[str, ...] = ()  # besides those of a stock cluster
    kubernetes: str = NEWEST
    charts: tuple[Path, ...] = ()  # folders that hold the charts which a repository names
    fetch: bool = False
    exclude: tuple[str, ...] = ()  # globs
    selection: Selection | None = None  # of what to render, if not everything
