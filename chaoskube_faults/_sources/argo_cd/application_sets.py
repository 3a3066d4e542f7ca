"""Expands the list and git generators of an ApplicationSet into Applications."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._sources import files
from chaoskube_faults._sources.helm import values
from chaoskube_faults._sources.installers import InstallerRun, SpecFields, parsed
from chaoskube_faults._sources.manifest import ChartValues, Json, Manifest
from chaoskube_faults._sources.repository import real

from . import templates
from .applications import matches_path

_MOST_APPLICATIONS = 2000


class _Generator(SpecFields):
    template: Json = Field(default_factory=dict)


class _List(_Generator):
    elements: list[Json] = Field(default_factory=list)
    elements_yaml: str = ""


class _Pattern(SpecFields):
    path: str
    exclude: bool = False


class _Git(_Generator):
    repo_url: str = Field(alias="repoURL")
    revision: str = ""
    directories: list[_Pattern] = Field(default_factory=list)
    files: list[_Pattern] = Field(default_factory=list)
    path_param_prefix: str = ""
    values: dict[str, str] = Field(default_factory=dict)


class _Expression(SpecFields):
    key: str
    operator: str = Field(pattern="^(In|NotIn|Exists|DoesNotExist)$")
    values: list[str] = Field(default_factory=list)


class _Selector(SpecFields):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: list[_Expression] = Field(default_factory=list)


class _Spec(SpecFields):
    generators: list[Json]
    template: Json
    template_patch: str = ""
    go_template: bool = False
    go_template_options: list[str] = Field(default_factory=list)


def install(work: InstallerRun) -> None:
    spec, reasons = parsed(_Spec, work.installer.spec, work.installer), []
    for number, entry in enumerate(spec.generators):
        try:
            work.reading.manifests += _applications(entry, f"spec.generators.{number}", spec, work)
        except Refused as error:
            reasons.append(str(error))
    if reasons:
        work.reading.omissions.append(work.installer.omitted(" ".join(dict.fromkeys(reasons))))


def _applications(entry: Json, where: str, spec: _Spec, work: InstallerRun) -> list[Manifest]:
    owner = work.installer
    generator: _List | _Git
    if "list" in entry:
        generator = parsed(_List, entry["list"], owner, f"{where}.list")
        parameters = generator.elements + _mappings(generator.elements_yaml.encode(), f"{where}.list.elementsYaml")
    elif "git" in entry:
        generator = parsed(_Git, entry["git"], owner, f"{where}.git")
        parameters = _from_git(generator, spec.go_template, work)
    else:
        name = next((key for key in entry if key != "selector"), "empty")
        raise Refused(
            f"The ApplicationSet's {name} generator is not expanded, so its Applications are unknown. The audit "
            "expands only list and "
            "git generators. Give it the generated Applications too."
        )
    selector = parsed(_Selector, entry.get("selector") or {}, owner, f"{where}.selector").model_dump(by_alias=True)
    parameters = [one for one in parameters if LabelSelector.from_api(selector).matches(templates.labels_of(one))]
    if len(parameters) > _MOST_APPLICATIONS:
        raise Refused(
            f"The ApplicationSet makes more than the limit of {_MOST_APPLICATIONS} Applications. Audit their folders "
            "directly."
        )
    template = values.merged(spec.template, _without_blanks(generator.template))
    applications = []
    for filled, patch in templates.fill(
        [template, spec.template_patch], parameters, work.workspace, is_go=spec.go_template
    ):
        if "missingkey=error" in spec.go_template_options and "<no value>" in f"{filled}{patch}":
            raise Refused(
                "The ApplicationSet's template uses a parameter that its generator does not give. Check the names "
                "between {{ and }}."
            )
        content = values.merged(filled, values.mapping_of(ChartValues("its templatePatch", patch.encode())))
        header = {"apiVersion": owner.content["apiVersion"], "kind": "Application"}
        content = values.merged(content, header | {"metadata": {"namespace": owner.namespace}})
        (application,) = files.objects_in(
            parse_documents(files.as_json(content), owner.file), owner.file, generated=True
        )
        applications.append(replace(application, line=owner.line))
    return applications


def _without_blanks(template: Json) -> Json:
    """A generator's template must spell out required fields, and leaves empty those that it does not override."""
    return {key: _without_blanks(one) if isinstance(one, dict) else one for key, one in template.items() if one != ""}


def _mappings(content: bytes, name: str) -> list[Json]:
    found = [entry.content for entry in files.entries_of(parse_documents(content, name, repeats=True))]
    if not all(isinstance(one, dict) for one in found):
        raise Refused(f"{name} should hold a mapping of the git generator's parameters, or a list of such mappings.")
    return found


def _from_git(git: _Git, is_go: bool, work: InstallerRun) -> list[Json]:
    patterns = git.directories or git.files
    wanted = [str(PurePosixPath(one.path)) for one in patterns if not one.exclude]
    unwanted = [str(PurePosixPath(one.path)) for one in patterns if one.exclude]
    found: dict[str, Path] = {}
    for pattern in wanted:
        if git.files:  # unless Argo CD is set up otherwise, * also matches folders there
            pattern = re.sub(r"(?<![^/])\*(?=/)", "*/**", pattern)
        fixed = re.split(r"[^/]*[*?\[]", pattern)[0]
        root = work.root_of(git.repo_url, fixed, git.revision)
        for path in _paths_under(root / fixed, work):
            name = path.relative_to(root).as_posix()
            if path.is_dir() == bool(git.directories) and matches_path(name, pattern):
                found[name] = path
    parameters = []
    for name in sorted(name for name in found if not any(matches_path(name, pattern) for pattern in unwanted)):
        if git.directories:
            parameters.append(_of_path(PurePosixPath(name), None, git.path_param_prefix, is_go))
        else:
            work.reading.used.add(real(file := work.workspace.repository.checked(found[name])))
            about = _of_path(PurePosixPath(name).parent, file.name, git.path_param_prefix, is_go)
            parameters += [one | about for one in _mappings(files.content_of(file), str(file)) or [{}]]
    own_values = templates.fill(git.values, parameters, work.workspace, is_go=is_go)
    return [one | {"values": own} if own else one for one, own in zip(parameters, own_values, strict=True)]


def _paths_under(top: Path, work: InstallerRun) -> Iterator[Path]:
    work.workspace.repository.checked(top)
    yield top
    for folder, inner, names in top.walk():
        inner[:] = [name for name in inner if not name.startswith(".")]
        yield from (folder / name for name in [*inner, *names])


def _of_path(folder: PurePosixPath, file: str | None, prefix: str, is_go: bool) -> Json:
    names = {"basename": folder.name} | ({"filename": file} if file else {})
    names |= {f"{key}Normalized": templates.normalized(name) for key, name in names.items()}
    parameters: dict[str, Any]
    if is_go:
        parameters = {"path": names | {"path": str(folder), "segments": list(folder.parts)}}
    else:
        parameters = {"path": str(folder)} | {f"path.{key}": name for key, name in names.items()}
        parameters |= {f"path[{number}]": part for number, part in enumerate(folder.parts)}
    return {prefix: parameters} if prefix else parameters
