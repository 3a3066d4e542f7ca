"""The fields of an Application that decide what it installs."""

from pydantic import Field

from chaoskube_faults._sources.installers import SpecFields
from chaoskube_faults._sources.manifest import Json


class Parameter(SpecFields):
    name: str
    value: str = ""
    force_string: bool = False


class FileParameter(SpecFields):
    name: str
    path: str


class Helm(SpecFields):
    release_name: str = ""
    namespace: str = ""
    value_files: list[str] = Field(default_factory=list)
    ignore_missing_value_files: bool = False
    values: str = ""
    values_object: Json | None = None
    parameters: list[Parameter] = Field(default_factory=list)
    file_parameters: list[FileParameter] = Field(default_factory=list)
    api_versions: list[str] = Field(default_factory=list)
    skip_crds: bool = False
    skip_schema_validation: bool = False


class Replicas(SpecFields):
    name: str
    count: int


class Kustomize(SpecFields):
    name_prefix: str = ""
    name_suffix: str = ""
    namespace: str = ""
    images: list[str] = Field(default_factory=list)
    replicas: list[Replicas] = Field(default_factory=list)
    common_labels: dict[str, str] = Field(default_factory=dict)
    label_without_selector: bool = False
    label_include_templates: bool = False
    common_annotations: dict[str, str] = Field(default_factory=dict)
    patches: list[Json] = Field(default_factory=list)
    components: list[str] = Field(default_factory=list)
    ignore_missing_components: bool = False


class Directory(SpecFields):
    recurse: bool = False
    include: str = ""
    exclude: str = ""


class ApplicationSource(SpecFields):
    repo_url: str = Field(alias="repoURL")
    path: str = ""
    chart: str = ""
    target_revision: str = ""
    ref: str = ""
    helm: Helm | None = None
    kustomize: Kustomize | None = None
    directory: Directory | None = None
    plugin: Json | None = None


class Hydrator(SpecFields):
    dry_source: ApplicationSource


class Destination(SpecFields):
    namespace: str = ""
    name: str = ""
    server: str = ""


class ApplicationSpec(SpecFields):
    source: ApplicationSource | None = None
    sources: list[ApplicationSource] = Field(default_factory=list)
    source_hydrator: Hydrator | None = None
    destination: Destination = Field(default_factory=Destination)
