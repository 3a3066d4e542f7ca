"""An object, with the place where it is written."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from chaoskube_faults._kube import Json as Json
from chaoskube_faults._kube.model import KINDS

# Where each of Kubernetes' own kinds keeps its pods' metadata and spec.
POD_PATHS = {
    f"{name}.{kind.resource.group}".rstrip("."): kind.template_path for name, kind in KINDS.items() if kind.is_built_in
}
WEBHOOK_KINDS = (
    "MutatingWebhookConfiguration.admissionregistration.k8s.io",
    "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
)
# The kinds that install other objects, and that the audit follows.
INSTALLERS = FLUX_KUSTOMIZATION, HELM_RELEASE, APPLICATION, APPLICATION_SET = (
    "Kustomization.kustomize.toolkit.fluxcd.io",
    "HelmRelease.helm.toolkit.fluxcd.io",
    "Application.argoproj.io",
    "ApplicationSet.argoproj.io",
)
_ACROSS_THE_CLUSTER = {
    *("APIService", "CSIDriver", "CustomResourceDefinition", "DeviceClass", "FlowSchema", "GatewayClass"),
    *("IngressClass", "MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume", "PriorityClass"),
    *("PriorityLevelConfiguration", "RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy", "ClusterIssuer"),
    *("ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "ClusterRole", "ClusterRoleBinding"),
}


@dataclass(frozen=True)
class ChartValues:
    """One file of Helm values, or the values that an object holds."""

    name: str
    content: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ChartRelease:
    """All that helm needs to render a chart again."""

    chart: Path  # a folder or an archive
    name: str
    namespace: str
    values: tuple[ChartValues, ...] = ()  # a later one wins
    set_values: tuple[str, ...] = field(default=(), repr=False)  # as for --set, which wins over `values`
    set_strings: tuple[str, ...] = field(default=(), repr=False)
    api_versions: tuple[str, ...] = ()  # besides those of a stock cluster and of --api-versions
    uses_default_values: bool = True
    checks_schema: bool = True
    includes_crds: bool = True
    includes_hooks: bool = True
    asked_by: "Manifest | None" = field(default=None, repr=False)  # a HelmRelease or an Application


class OtherChartVersion(str):
    """The sentence in `assumes` that says that a chart was rendered in another version than the one asked for."""

    versions: tuple[str, str, str]  # the chart's name, the version on disk, and the one asked for


@dataclass(frozen=True)
class Manifest:
    content: Json
    file: str  # with `line`, the place that a person would edit
    line: int | None = None
    overlay: str | None = None  # the folder of the kustomization that built it
    made_by: str | None = None  # the title of an exported pod's or ReplicaSet's controller
    assumes: tuple[str, ...] = ()  # whole sentences, for the findings on this object
    release: ChartRelease | None = None  # that rendered it
    template: str | None = None  # in that chart, as helm names it
    cluster: str | None = None  # where Flux or Argo CD sends it, if not to the cluster that they run in

    @property
    def kind(self) -> str:
        """With its group, such as Job.batch: a custom resource may share a built-in kind's name."""
        group = self.content["apiVersion"].rpartition("/")[0]
        return f"{self.content['kind']}.{group}".rstrip(".")

    @property
    def name(self) -> str:
        return str(self.content["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.content["metadata"].get("namespace") or "default")

    @property
    def title(self) -> str:
        return f"{self.content['kind'].lower()}/{self.name}"

    @property
    def identity(self) -> str:
        return f"{self.kind}/{self.namespace}/{self.name}"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def annotations(self) -> dict[str, str]:
        return self.content["metadata"].get("annotations") or {}

    @property
    def spec(self) -> Json:
        return self.content.get("spec") or {}

    @property
    def pod(self) -> Json:
        """The pod, or the template of its pods. It is empty for a kind that makes none."""
        return dig(self.content, *POD_PATHS[self.kind]) if self.kind in POD_PATHS else {}

    @property
    def containers(self) -> list[Json]:
        spec = dig(self.pod, "spec")
        return [*spec.get("initContainers", ()), *spec.get("containers", ())]

    def assuming(self, *sentences: str) -> Self:
        return replace(self, assumes=tuple(dict.fromkeys([*self.assumes, *sentences]))) if sentences else self

    def placed_in(self, namespace: str | None) -> Self:
        """Return it with this namespace, unless it names its own or needs none."""
        metadata = self.content["metadata"]
        if not namespace or metadata.get("namespace") or self.content["kind"] in _ACROSS_THE_CLUSTER:
            return self
        return replace(self, content=self.content | {"metadata": metadata | {"namespace": namespace}})

    def omitted(self, reason: str) -> "Omission":
        annotations = self.annotations if isinstance(self.annotations, dict) else {}
        return Omission(
            name=self.title,
            reason=reason,
            namespace=self.namespace,
            file=self.file,
            line=self.line,
            annotations={key: value for key, value in annotations.items() if isinstance(value, str)},
        )


@dataclass(frozen=True, kw_only=True)
class Omission:
    """Something that may run pods and cannot be judged: an object, a file or folder, or a kind in a cluster."""

    name: str  # such as prometheus/watch, or a path
    reason: str
    namespace: str | None = None
    file: str | None = None
    line: int | None = None
    annotations: dict[str, str] = field(default_factory=dict)  # of an object, where one may accept the omission


@dataclass
class Reading:
    manifests: list[Manifest] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each says what, and why
    omissions: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # whole sentences
    environment: str | None = None  # the path of the overlay or cluster, if there are several
    assumes: list[str] = field(default_factory=list)  # whole sentences, for all its findings
    used: set[Path] = field(default_factory=set)  # the real paths of the files, charts and kustomizations in it

    def add(self, other: "Reading") -> None:
        self.manifests += other.manifests
        self.skipped += other.skipped
        self.omissions += other.omissions
        self.notes += other.notes
        self.assumes += other.assumes
        self.used |= other.used

    def assume(self, *sentences: str) -> None:
        """Add the sentences to each object that it has so far."""
        self.manifests = [manifest.assuming(*sentences) for manifest in self.manifests]


def dig(mapping: Json, *keys: str) -> Json:
    for key in keys:
        mapping = mapping.get(key) or {}
    return mapping


def of_kind(manifests: list[Manifest], *kinds: str) -> Iterator[Manifest]:
    return (manifest for manifest in manifests if manifest.kind in kinds)
