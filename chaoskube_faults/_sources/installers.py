"""What Flux's and Argo CD's objects have in common. Each is an installer: it names other objects to install."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from chaoskube_faults._inputs import Refused

from .helm import finding, rendering
from .helm.fetching import Wanted
from .helm.values import UNKNOWN
from .manifest import ChartRelease, Manifest, Reading
from .postponing.releases import postponed
from .repository import address_of, real, without_credentials
from .workspace import Workspace

_PROBLEMS = {
    "missing": "is missing",
    "model_type": "should be a mapping",
    "dict_type": "should be a mapping",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be true or false",
}


class SpecFields(BaseModel):
    """A part of an installer's spec. Fields that decide nothing about pods are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


def parsed[F: SpecFields](shape: type[F], given: object, owner: Manifest, path: str = "spec") -> F:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = _PROBLEMS.get(first["type"]) or re.sub(r"^(Input|String) |valid ", "", first["msg"])
        where = ".".join(map(str, [path, *first["loc"]]))
        raise Refused(f"{owner.place}: {owner.title} is not valid: {where} {problem}.") from None


@dataclass
class InstallerRun:
    """The work on one installer, with what its cluster has so far."""

    installer: Manifest
    workspace: Workspace
    find: Callable[[str, str, str], Manifest | None]  # by kind, namespace and name
    api_versions: tuple[str, ...]
    reading: Reading = field(default_factory=Reading)  # what it installs
    assumes: list[str] = field(default_factory=list)  # about all that it installs

    def root_of(self, url: str | None, path: str, revision: str = "", own_url: str | None = None) -> Path:
        """Return the root of a git source that is this repository, or refuse one that is not.

        `own_url` is one that is known to mean this repository, besides those of its remotes.
        """
        repository, address = self.workspace.repository, address_of(url or "")
        known = repository.remotes() | set(filter(None, [address_of(own_url or "")]))
        roots = repository.possible_roots(self.installer.file)
        inner = path.strip("/")
        root = next((root for root in roots if repository.holds(root / inner) and (root / inner).exists()), None)
        source = without_credentials(url) if url else "its source"
        if address not in known:
            # A fork has the name of its origin. Every repository has a root, so that path shows nothing.
            is_fork = bool(address) and str(address).rpartition("/")[2] in {one.rpartition("/")[2] for one in known}
            is_another = bool(address and known and not is_fork) or (
                bool(url) and not is_fork and not inner.strip("./")
            )
            if is_another or not root:
                repository.checked(roots[0] / inner)
                raise Refused(
                    f"This object installs {path or '.'} from {source}, which is not this repository. Audit that one "
                    "too. If it is this one, add its URL with `git remote add`."
                )
            subject = f"The git repository {source}" if url else "A Flux source that is not defined here"
            self.reading.assumes.append(f"{subject} is taken to be this repository, since its paths exist here.")
        if not root:
            raise Refused(f"This object's path {repository.checked(roots[0] / inner)} does not exist.")
        if revision not in ("", "HEAD", "main", "master"):
            self.assumes.append(
                f"{self.installer.title} asks for the revision {revision}, and is judged as checked out."
            )
        return root

    def is_left_out(self, path: Path) -> bool:
        if is_excluded := self.workspace.repository.excludes(path):
            self.reading.skipped.append(f"{self.installer.title} (its path {path} is excluded)")
        return is_excluded

    def chart_elsewhere(self, wanted: Wanted) -> Path:
        found = finding.find(wanted, self.workspace)
        self.assumes += found.assumes
        return found.path

    def chart_of_another_repository(self, path: str, why_not_here: Refused) -> Path:
        """Look under --charts for a chart that another git repository holds, by the name of its folder."""
        try:
            chart = self.chart_elsewhere(Wanted(Path(path).name))
        except Refused:
            raise Refused(
                f"{why_not_here} For a chart, you can also add --charts with a folder that holds it."
            ) from None
        self.assumes.append(
            f"{self.installer.title} names {path} in another git repository, which is taken to be {chart}."
        )
        return chart

    def render(self, release: ChartRelease, *, sets_values: bool) -> Reading:
        """Render its chart. The place to edit is the installer, or the template of a chart here that it only names."""
        self.reading.used.add(real(release.chart))
        if placeholder := postponed(release, self.installer, len(self.reading.manifests), self.workspace):
            return placeholder
        has_unknowns = any(UNKNOWN.encode() in values.content for values in release.values)
        release = replace(
            release,
            api_versions=(*self.api_versions, *release.api_versions),
            checks_schema=release.checks_schema and not has_unknowns,
            asked_by=self.installer,
        )
        reading, kept = rendering.render(release, self.workspace), []
        is_here = release.chart.is_dir() and self.workspace.repository.holds(release.chart)
        if lacking := " ".join(omission.reason for omission in reading.omissions):
            reading.omissions = [
                self.installer.omitted(f"The objects from a dependency of its chart are not judged. {lacking}")
            ]
        for manifest in reading.manifests:
            if sets_values or not is_here:
                manifest = replace(manifest, file=self.installer.file, line=self.installer.line)
            if has_unknowns and isinstance(manifest.spec, dict) and manifest.spec.get("replicas") == 0:
                reason = (
                    "The workload renders with 0 replicas, perhaps because one of its Helm values is "
                    "encrypted or not in the input. Add the ConfigMap or Secret with that value to the "
                    "input, unencrypted."
                )
                reading.omissions.append(manifest.placed_in(release.namespace).omitted(reason))
            else:
                kept.append(manifest)
        return replace(reading, manifests=kept)
