"""Pulls a chart from an HTTP or OCI repository, with helm and the user's own settings and credentials."""

import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import renderers
from chaoskube_faults._sources.repository import without_credentials
from chaoskube_faults._sources.workspace import Workspace

from . import versions

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


class Wanted(NamedTuple):
    """A chart that is kept elsewhere."""

    name: str
    version: str = ""  # or a range, or a digest
    repository: str = ""
    is_plain_http: bool = False  # of an OCI registry

    @property
    def can_be_pulled(self) -> bool:
        return self.repository.startswith(("http://", "https://", "oci://", "@", "alias:"))

    def __str__(self) -> str:
        origin = f" from {without_credentials(self.repository)}" if self.repository else ""
        return f"{self.name} {self.version}".strip() + origin


def pull(wanted: Wanted, workspace: Workspace) -> Path:
    """Return the chart's archive. One version is pulled only once, and a range in every run."""
    if isinstance(result := workspace.once(wanted, lambda: _pull_or_explain(wanted, workspace)), str):
        raise Refused(f"helm cannot pull the chart {wanted}: {result}")
    return result


def _pull_or_explain(wanted: Wanted, workspace: Workspace) -> Path | str:
    if not _NAME.fullmatch(wanted.name):
        return "that is not the name of a chart"
    cache = renderers.private_cache("charts")
    is_fixed = versions.is_exact(wanted.version) or wanted.version.startswith("sha256:")
    kept = cache / f"{renderers.digest([wanted.repository, wanted.name, wanted.version])}.tgz"
    if is_fixed and not wanted.repository.startswith(("@", "alias:")) and kept.exists():
        return kept
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        try:
            renderers.run("helm", ["pull", f"--destination={folder}", *_arguments(wanted, workspace)])
        except renderers.Failed as error:
            message = str(error).split("Error: ", 1)[-1]
            return " ".join(re.sub(r"\w+://[^\s\"]+", lambda url: without_credentials(url[0]), message).split())
        if not (archive := next(Path(folder).iterdir(), None)):
            return "the repository sent no archive"
        archive.chmod(0o600)
        return archive.replace(kept)


def _arguments(wanted: Wanted, workspace: Workspace) -> list[str]:
    url = wanted.repository.rstrip("/")
    version = [f"--version={wanted.version}"] if wanted.version else []
    if url.startswith("oci://"):
        flags = ["--plain-http"] if wanted.is_plain_http else []
        if wanted.version.startswith("sha256:"):
            return [*flags, f"{url}/{wanted.name}@{wanted.version}"]
        return [*flags, *version, f"{url}/{wanted.name}"]
    # helm uses the credentials of `helm repo add` only for a repository that is given by its name.
    added = workspace.once("helm repositories", _added_repositories)
    if name := added.get(url):
        index = workspace.once(("index", name), lambda: _updated_index(name, workspace))
        return [index, *version, "--", f"{name}/{wanted.name}"]
    if not url.startswith("http"):
        raise renderers.Failed("`helm repo list` has no such repository")
    return [f"--repo={url}", f"--repository-cache={workspace.new_folder()}", *version, wanted.name]


def _added_repositories() -> dict[str, str]:
    """Return the name of each repository of the user's, by each way in which a chart may refer to it."""
    with suppress(renderers.Failed):  # there is none
        listed = json.loads(renderers.run("helm", ["repo", "list", "--output=json"]))
        return {
            key: one["name"]
            for one in listed
            for key in (one["url"].rstrip("/"), f"@{one['name']}", f"alias:{one['name']}")
        }
    return {}


def _updated_index(name: str, workspace: Workspace) -> str:
    flag = f"--repository-cache={workspace.new_folder()}"
    renderers.run("helm", ["repo", "update", flag, "--", name])
    return flag
