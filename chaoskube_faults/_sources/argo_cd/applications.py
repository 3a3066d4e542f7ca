"""Renders the Helm, kustomize and directory sources of an Application."""

import glob
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files, folders
from chaoskube_faults._sources.helm import rendering, values
from chaoskube_faults._sources.helm.fetching import Wanted
from chaoskube_faults._sources.installers import InstallerRun, parsed
from chaoskube_faults._sources.kustomize import building
from chaoskube_faults._sources.kustomize.staging import Additions
from chaoskube_faults._sources.manifest import ChartRelease, ChartValues, Json, Manifest, Omission, Reading
from chaoskube_faults._sources.postponing.kustomizations import postponed
from chaoskube_faults._sources.repository import real, without_credentials

from . import specs

_OWN_CLUSTER = (
    "",
    "in-cluster",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "kubernetes.default",
)
_BY_A_PLUGIN = (
    "The Application is rendered by a plugin, and the audit runs no program from a repository. Run the plugin "
    "yourself, and audit "
    "its output."
)
_SKIP_FILE = b"+argocd:skip-file-rendering"


def install(work: InstallerRun) -> None:
    spec = parsed(specs.ApplicationSpec, work.installer.spec, work.installer)
    only = spec.source_hydrator.dry_source if spec.source_hydrator else spec.source
    if not (sources := spec.sources or ([only] if only else [])):
        raise Refused(f"{work.installer.place}: {work.installer.title} is not valid: spec needs a source or sources.")
    server = without_credentials(spec.destination.server).rpartition("://")[2].rstrip("/").removesuffix(":443")
    cluster = None if (name := spec.destination.name or server) in _OWN_CLUSTER else name
    reasons = []
    for source in sources:
        if source.ref and not (source.path or source.chart):  # it only lends its files to another source
            continue
        try:
            reading = _render(source, spec, work)
        except Refused as error:
            cause = f"{str(error).rstrip('.')}."
            reasons += [cause, *work.assumes] if cause.startswith("helm cannot render") else [cause]
            continue
        reading.manifests = [
            replace(manifest.placed_in(spec.destination.namespace), cluster=cluster) for manifest in reading.manifests
        ]
        later = {manifest.identity for manifest in reading.manifests}  # the last source wins
        work.reading.manifests = [manifest for manifest in work.reading.manifests if manifest.identity not in later]
        work.reading.add(reading)
    if reasons:
        work.reading.omissions.append(work.installer.omitted(" ".join(reasons)))


def _render(source: specs.ApplicationSource, spec: specs.ApplicationSpec, work: InstallerRun) -> Reading:
    if source.plugin is not None and source.chart:
        raise Refused(_BY_A_PLUGIN)
    if source.chart or (source.repo_url.startswith("oci://") and source.helm):
        url = source.repo_url if "://" in source.repo_url else f"oci://{source.repo_url}"
        repository, _, name = (url, "", source.chart) if source.chart else url.rstrip("/").rpartition("/")
        return _helm(work.chart_elsewhere(Wanted(name, source.target_revision, repository)), None, source, spec, work)
    try:
        root = work.root_of(source.repo_url, source.path, source.target_revision)
    except Refused as error:
        if source.kustomize or source.directory or source.plugin is not None:
            raise
        return _helm(work.chart_of_another_repository(source.path, error), None, source, spec, work)
    folder = work.workspace.repository.checked(root / source.path.strip("/"))
    if work.is_left_out(folder):
        return Reading()
    if not folder.is_dir():
        raise Refused(f"The Application's path {folder} is not a folder. Check spec.source.path.")
    source = _with_overrides(source, folder, work)
    if source.plugin is not None:
        raise Refused(_BY_A_PLUGIN)  # its folder stays a root, so what can be read there is still judged
    is_kustomization = bool(folders.kustomization_in(folder))
    if source.helm or not (source.kustomize or source.directory or is_kustomization or not folders.is_chart(folder)):
        return _helm(folder, root, source, spec, work)
    if source.kustomize or (is_kustomization and not (source.directory and source.directory != specs.Directory())):
        additions = Additions(work.installer, _kustomize_fields(source.kustomize or specs.Kustomize(), folder))
        placeholder = postponed(folder, work.workspace, additions)
        return placeholder or building.build(folder, work.workspace, work.reading.used, additions)
    return _directory(folder, source.directory or specs.Directory(), work)


def _with_overrides(source: specs.ApplicationSource, folder: Path, work: InstallerRun) -> specs.ApplicationSource:
    """Merge in the files with which Argo CD Image Updater and others override a source."""
    for name in (".argocd-source.yaml", f".argocd-source-{work.installer.name}.yaml"):
        if (folder / name).is_file():
            overrides = values.mapping_of(values.read_values(work.workspace.repository.checked(folder / name)))
            fields = values.merged(source.model_dump(by_alias=True), overrides)
            source = parsed(specs.ApplicationSource, fields, work.installer, str(folder / name))
    return source


def _helm(
    chart: Path, root: Path | None, source: specs.ApplicationSource, spec: specs.ApplicationSpec, work: InstallerRun
) -> Reading:
    """Render a chart. `root` is that of this repository, if the chart lies in it."""
    work.reading.used.add(real(chart))
    helm, title = source.helm or specs.Helm(), work.installer.title
    environment = {
        "NAME": work.installer.name,
        "NAMESPACE": spec.destination.namespace,
        "SOURCE_PATH": source.path,
        "SOURCE_REPO_URL": source.repo_url,
        "SOURCE_TARGET_REVISION": source.target_revision,
    }

    def filled(text: str) -> str:
        variable = r"\$\$|\$\{ARGOCD_APP_(\w+)\}|\$ARGOCD_APP_(\w+)"
        return re.sub(
            variable, lambda one: environment.get(one[1] or one[2], values.UNKNOWN) if one[0] != "$$" else "$", text
        )

    def read(name: str, *, may_be_missing: bool = False) -> list[ChartValues]:
        found = _files_named(filled(name), chart, root, spec, work)
        if not (found or may_be_missing):
            raise Refused(f"The Application's values file {without_credentials(name)} does not exist.")
        return found

    layers = [one for name in helm.value_files for one in read(name, may_be_missing=helm.ignore_missing_value_files)]
    for number, layer in enumerate(layers):
        if values.ENCRYPTED.encode() in layer.content:
            work.assumes.append(f"{layer.name} is encrypted, so {title} is judged without its encrypted values.")
            layers[number] = values.inline(layer.name, values.without_encrypted(values.mapping_of(layer)))
    if helm.values_object is not None:
        layers.append(values.inline(f"valuesObject of {title}", helm.values_object))
    elif helm.values:
        layers.append(ChartValues(f"the values of {title}", helm.values.encode(errors="replace")))
    from_files: Json = {}
    for parameter in helm.file_parameters:
        values.set_at(from_files, parameter.name, read(parameter.path)[0].content.decode(errors="replace"))
    if from_files:
        layers.append(values.inline(f"fileParameters of {title}", from_files))
    pairs = [(one.force_string, f"{one.name}={_escaped(filled(one.value))}") for one in helm.parameters]
    release = ChartRelease(
        chart=chart,
        name=helm.release_name or work.installer.name,
        namespace=helm.namespace or spec.destination.namespace or "default",
        values=tuple(layers),
        set_values=tuple(pair for is_string, pair in pairs if not is_string),
        set_strings=tuple(pair for is_string, pair in pairs if is_string),
        api_versions=tuple(helm.api_versions),
        checks_schema=not helm.skip_schema_validation,
        includes_crds=not helm.skip_crds,
    )
    return work.render(release, sets_values=bool(layers or pairs))


def _escaped(value: str) -> str:
    return value if value.startswith("{") and value.endswith("}") else re.sub(r"(?<!\\),", r"\\,", value)


def _files_named(
    name: str, chart: Path, root: Path | None, spec: specs.ApplicationSpec, work: InstallerRun
) -> list[ChartValues]:
    """Read a file of the chart, of its repository, or of the source whose `ref` it begins with. It may be a glob."""
    start = chart
    if "://" in name:
        if not name.startswith("secrets"):
            raise Refused(
                f"The Application's values file {without_credentials(name)} is a URL, which is never fetched. Keep "
                "that file in the "
                "repository."
            )
        name = name.rpartition("?")[2].rpartition("://")[2]  # helm-secrets would decrypt this file
    first, _, rest = name.partition("/")
    if lender := next((one for one in spec.sources if one.ref and f"${one.ref}" == first), None):
        # Whether one file is missing says nothing about the repository, so its top folder is asked for.
        start = root = work.root_of(lender.repo_url, rest.partition("/")[0], lender.target_revision)
        name = rest
    elif not root:
        return list(filter(None, [rendering.copy_of(chart, work.workspace).values_file(name)]))
    elif name.startswith("/"):
        start = root
    repository, pattern = work.workspace.repository, name.lstrip("/")
    repository.checked(start / pattern)
    if any(glob.has_magic(part) for part in Path(pattern).parts):
        found = folders.contents_of(repository.checked(start / re.split(r"[^/]*[*?\[]", pattern)[0]), repository).files
        paths = sorted(path for path in found if matches_path(str(real(path)), str(real(start / pattern))))
    else:
        paths = [repository.checked(start / pattern)] if (start / pattern).is_file() else []
    work.reading.used.update(map(real, paths))
    return [ChartValues(str(path), files.content_of(path)) for path in paths]


def matches_path(path: str, pattern: str) -> bool:
    """Match a glob in which `*` stays within a folder, and `**` stands for any number of folders."""
    parts, reached = path.split("/"), {0}
    for step in pattern.split("/"):
        if step == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}
    return len(parts) in reached


def _kustomize_fields(given: specs.Kustomize, folder: Path) -> Json:
    labels = {
        "pairs": given.common_labels,
        "includeSelectors": not given.label_without_selector,
        "includeTemplates": given.label_include_templates,
    }
    fields = {
        "namePrefix": given.name_prefix,
        "nameSuffix": given.name_suffix,
        "namespace": given.namespace,
        "images": [_image(text) for text in given.images],
        "replicas": [one.model_dump() for one in given.replicas],
        "labels": [labels] if given.common_labels else [],
        "commonAnnotations": given.common_annotations,
        "patches": given.patches,
        "components": [
            one for one in given.components if not given.ignore_missing_components or (folder / one).exists()
        ],
    }
    return {key: value for key, value in fields.items() if value}


def _image(text: str) -> Json:
    """Read `[old=]new[:tag][@digest]`, as `kustomize edit set image` does."""
    old, _, new = text.rpartition("=")
    new, _, digest = new.partition("@")
    name, tag = new.rsplit(":", 1) if ":" in new.rpartition("/")[2] else (new, "")
    fields = {"name": old or name, "newName": name if old else "", "newTag": tag, "digest": digest}
    return {key: value for key, value in fields.items() if value}


def _directory(folder: Path, given: specs.Directory, work: InstallerRun) -> Reading:
    suffixes = (".yaml", ".yml", ".json", ".jsonnet")
    found = folders.contents_of(folder, work.workspace.repository, enters=lambda _: given.recurse, suffixes=suffixes)
    reading, unread = Reading(), found.unreadable
    for file in found.files:
        name = file.relative_to(folder).as_posix()
        if _is_among(name, given.exclude) or (given.include and not _is_among(name, given.include)):
            continue
        work.reading.used.add(real(file))
        try:
            reading.manifests += _manifests_in(file)
        except Refused as error:
            unread[file] = str(error)
    reading.omissions += [Omission(name=str(path), file=str(path), reason=cause) for path, cause in unread.items()]
    return reading


def _manifests_in(file: Path) -> list[Manifest]:
    if file.suffix == ".jsonnet":
        raise Refused("The Application is jsonnet, which the audit does not render. Give it the output of jsonnet too.")
    return [] if _SKIP_FILE in files.content_of(file) else files.manifests_in(file)


def _is_among(name: str, pattern: str) -> bool:
    """Match a glob such as `{*.yaml,config/*}`, in which `*` also matches a slash."""
    choice = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", pattern)
    patterns = [f"{choice[1]}{one}{choice[3]}" for one in choice[2].split(",")] if choice else [pattern]
    return any(fnmatchcase(name, one) for one in patterns)
