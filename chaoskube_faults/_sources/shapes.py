"""Checks the fields that we read before an API server has seen them. The others are the API server's to judge."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import AfterValidator, TypeAdapter, ValidationError

from chaoskube_faults._inputs import Refused

from .manifest import POD_PATHS, WEBHOOK_KINDS, Json, Manifest, dig

type _Texts = dict[Any, str]


def _count_or_percentage(value: object) -> object:
    if not isinstance(value, int) and not re.fullmatch(r"[0-9]+%", str(value)):
        raise ValueError("give a number without quotes, or a percentage such as 25%")
    return value


type _Amount = Annotated[object, AfterValidator(_count_or_percentage)]


class _Metadata(TypedDict, total=False):
    namespace: str
    labels: _Texts
    annotations: _Texts
    ownerReferences: list[Json]


class _Named(TypedDict, total=False):
    name: str
    key: str
    secretName: str
    claimName: str
    items: list["_Named"]


class _Sources(TypedDict, total=False):
    secret: _Named
    secretRef: _Named
    secretKeyRef: _Named
    configMap: _Named
    configMapRef: _Named
    configMapKeyRef: _Named
    persistentVolumeClaim: _Named
    valueFrom: "_Sources"
    projected: "_Sources"
    sources: list["_Sources"]
    ephemeral: dict[str, dict[str, Json]]


class _Action(TypedDict, total=False):
    port: int | str
    command: list[str]


class _Handler(TypedDict, total=False):
    exec: _Action
    httpGet: _Action
    tcpSocket: _Action
    grpc: _Action


class _Port(TypedDict):
    containerPort: int


class _Resources(TypedDict, total=False):
    requests: dict[str, str | float]
    limits: dict[str, str | float]


class _Container(TypedDict, total=False):
    name: Required[str]
    image: Required[str]
    ports: list[_Port]
    env: list[_Sources]
    envFrom: list[_Sources]
    resources: _Resources
    securityContext: Json
    startupProbe: _Handler
    readinessProbe: _Handler
    livenessProbe: _Handler
    lifecycle: dict[str, _Handler | str]


class _Expression(TypedDict, total=False):
    key: Required[str]
    operator: Required[str]
    values: list[str]


class _NodeTerm(TypedDict, total=False):
    matchExpressions: list[_Expression]


class _NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: dict[str, list[_NodeTerm]]


class _Topology(TypedDict):
    topologyKey: str


class _PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[_Topology]


class _Affinity(TypedDict, total=False):
    nodeAffinity: _NodeAffinity
    podAffinity: _PodAffinity
    podAntiAffinity: _PodAffinity


class _PodSpec(TypedDict, total=False):
    containers: Required[list[_Container]]
    initContainers: list[_Container]
    volumes: list[_Sources]
    imagePullSecrets: list[_Named]
    nodeSelector: _Texts
    affinity: _Affinity
    topologySpreadConstraints: list[_Topology]
    securityContext: Json
    terminationGracePeriodSeconds: int
    serviceAccountName: str
    priorityClassName: str
    runtimeClassName: str


class _Rolling(TypedDict, total=False):
    maxUnavailable: _Amount
    maxSurge: _Amount
    partition: int


class _Strategy(TypedDict, total=False):
    type: Literal["RollingUpdate", "Recreate", "OnDelete", ""]
    rollingUpdate: _Rolling


class _Spec(TypedDict, total=False):
    """Of a workload, a Service, a claim, a budget or an autoscaler."""

    replicas: int
    selector: Json
    ports: list[dict[str, str | int]]
    storageClassName: str
    minAvailable: _Amount
    maxUnavailable: _Amount
    minReplicas: int
    progressDeadlineSeconds: int
    strategy: _Strategy
    updateStrategy: _Strategy
    template: "_Object"
    jobTemplate: "_Object"
    volumeClaimTemplates: list["_Object"]


class _Webhook(TypedDict):
    clientConfig: dict[str, str | Json]


class _Object(TypedDict, total=False):
    metadata: _Metadata
    spec: _Spec
    webhooks: list[_Webhook]


_METADATA, _OBJECT, _POD_SPEC = TypeAdapter(_Metadata), TypeAdapter(_Object), TypeAdapter(_PodSpec)
_SECRET_DATA = TypeAdapter(dict[Any, str | None])
_READ_KINDS = {*POD_PATHS, *WEBHOOK_KINDS, "Service", "PersistentVolumeClaim", "PersistentVolume"}
_READ_KINDS |= {"PodDisruptionBudget.policy", "HorizontalPodAutoscaler.autoscaling"}


def checked(manifest: Manifest) -> Manifest:
    """Also drops the empty fields that templates leave, such as `env:`, and undoes YAML's sharing of aliased values."""
    if manifest.kind in _READ_KINDS:
        manifest = replace(manifest, content=_without_nulls(manifest.content))
        _check(manifest, _OBJECT, manifest.content)
    else:
        _check(manifest, _METADATA, _without_nulls(manifest.content["metadata"]), "metadata")
    if manifest.kind in POD_PATHS:
        _check(manifest, _POD_SPEC, dig(manifest.pod, "spec"), *POD_PATHS[manifest.kind], "spec")
    if manifest.kind == "Secret":  # the API server would quote the value
        for field in ("data", "stringData"):
            _check(manifest, _SECRET_DATA, manifest.content.get(field) or {}, field)
    return manifest


def _check(manifest: Manifest, shape: TypeAdapter[Any], value: object, *path: str) -> None:
    try:
        shape.validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, [*path, *first["loc"]]))
        raise Refused(
            f"{manifest.place}: {manifest.title}: {field}: {first['msg'].lower().removeprefix('value error, ')}"
        ) from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value if inner is not None]
    return value
