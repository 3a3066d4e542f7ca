"""The types of the fields that the model and the sandbox read. All other fields are the API server's to judge."""

import re
from typing import Annotated, Any, Literal, Required, TypedDict

from chaoskube_shared.kube import Json

from .shape_checks import Misfit, check


def _not_negative(count: int) -> None:
    if count < 0:
        raise Misfit("must be 0 or more")


def _not_empty(value: object) -> None:
    if not value:
        raise Misfit("is missing or empty")


def _count_or_percentage(value: object) -> None:
    if not re.fullmatch(r"[0-9]+" if type(value) is int else r"[0-9]+%", str(value)):
        raise Misfit("must be a number without quotes, or a percentage such as 25%")


type Texts = dict[Any, str]
type _Count = Annotated[int, _not_negative]
type _Amount = Annotated[object, _count_or_percentage]


class Metadata(TypedDict, total=False):
    namespace: str
    labels: Texts
    annotations: Texts
    ownerReferences: list[Json]


class ClaimSpec(TypedDict, total=False):
    accessModes: list[str]
    storageClassName: str


class _Claim(TypedDict, total=False):
    metadata: Metadata
    spec: ClaimSpec


class _Named(TypedDict, total=False):
    name: str
    key: str
    secretName: str
    items: list["_Named"]


class _ClaimReference(TypedDict):
    claimName: str


class _Ephemeral(TypedDict):
    volumeClaimTemplate: _Claim


class _ImageVolume(TypedDict, total=False):
    reference: str
    pullPolicy: Literal["Always", "IfNotPresent", "Never", ""]


class _Sources(TypedDict, total=False):
    """A volume, a variable, or a source of variables."""

    name: str
    secret: _Named
    secretRef: _Named
    secretKeyRef: _Named
    configMap: _Named
    configMapRef: _Named
    configMapKeyRef: _Named
    persistentVolumeClaim: _ClaimReference
    valueFrom: "_Sources"
    projected: "_Sources"
    sources: list["_Sources"]
    ephemeral: _Ephemeral
    image: _ImageVolume


def _named(volume: _Sources) -> None:
    if "name" not in volume:
        raise Misfit("is missing", "name")


type _Volume = Annotated[_Sources, _named]


class _Command(TypedDict, total=False):
    command: list[str]


class _Request(TypedDict):
    port: int | str


class _Sleep(TypedDict):
    seconds: int


class _Handler(TypedDict, total=False):
    """A probe or a hook."""

    exec: _Command
    httpGet: _Request
    tcpSocket: _Request
    grpc: _Request
    sleep: _Sleep
    initialDelaySeconds: int
    periodSeconds: int
    failureThreshold: int
    successThreshold: int


class _Hooks(TypedDict, total=False):
    postStart: _Handler
    preStop: _Handler


class _Port(TypedDict, total=False):
    containerPort: Required[int]
    hostPort: int
    hostIP: str
    protocol: str
    name: str


class _Resources(TypedDict, total=False):
    requests: dict[str, str | float]
    limits: dict[str, str | float]


class _Container(TypedDict, total=False):
    name: Required[str]
    image: Required[str]
    command: list[Any]
    args: list[Any]
    ports: list[_Port]
    env: list[_Sources]
    envFrom: list[_Sources]
    resources: _Resources
    securityContext: Json
    startupProbe: _Handler
    readinessProbe: _Handler
    livenessProbe: _Handler
    lifecycle: _Hooks
    imagePullPolicy: Literal["Always", "IfNotPresent", "Never", ""]


class _Expression(TypedDict, total=False):
    key: Required[str]
    operator: Required[str]
    values: list[str]


class _LabelExpression(TypedDict, total=False):
    key: Required[str]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist"]]
    values: list[str]


def _only_expression_fields(expression: _LabelExpression) -> None:
    for key in expression:
        if key not in _LabelExpression.__annotations__:
            raise Misfit("is not a field of an expression, which has key, operator and values", key)


class _SelectorFields(TypedDict, total=False):
    matchLabels: Texts
    matchExpressions: list[Annotated[_LabelExpression, _only_expression_fields]]


def _only_selector_fields(selector: _SelectorFields) -> None:
    """With its labels in the wrong place, a selector would select everything."""
    for key in selector:
        if key not in _SelectorFields.__annotations__:
            raise Misfit("is not a field of a selector. Labels go under matchLabels", key)


type _Selector = Annotated[_SelectorFields, _only_selector_fields]
type OwnSelector = Annotated[_Selector, _not_empty]


class _NodeTerm(TypedDict, total=False):
    matchExpressions: list[_Expression]
    matchFields: list[_Expression]


class _NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: dict[str, list[_NodeTerm]]


class _Topology(TypedDict, total=False):
    topologyKey: Required[str]
    labelSelector: _Selector
    namespaces: list[str]
    namespaceSelector: _Selector
    matchLabelKeys: list[str]
    mismatchLabelKeys: list[str]
    maxSkew: int
    minDomains: int


class _Preference(TypedDict, total=False):
    podAffinityTerm: Required[_Topology]


class _Toleration(TypedDict, total=False):
    key: str
    operator: str
    effect: str


class _PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[_Topology]
    preferredDuringSchedulingIgnoredDuringExecution: list[_Preference]


class _Affinity(TypedDict, total=False):
    nodeAffinity: _NodeAffinity
    podAffinity: _PodAffinity
    podAntiAffinity: _PodAffinity


class _PodSpec(TypedDict, total=False):
    containers: Required[Annotated[list[_Container], _not_empty]]
    initContainers: list[_Container]
    volumes: list[_Volume]
    imagePullSecrets: list[_Named]
    nodeName: str
    nodeSelector: Texts
    tolerations: list[_Toleration]
    resources: _Resources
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


class _Step(TypedDict, total=False):
    pause: Json


class _Progressive(_Rolling, total=False):
    """The canary or blue-green strategy of an Argo Rollout."""

    steps: list[_Step]
    scaleDownDelaySeconds: _Count


class _Strategy(TypedDict, total=False):
    type: Literal["RollingUpdate", "Recreate", "OnDelete", ""]
    rollingUpdate: _Rolling
    canary: _Progressive
    blueGreen: _Progressive


class _Reference(TypedDict, total=False):
    kind: str
    name: Required[str]


class _ClaimTemplate(TypedDict, total=False):
    metadata: Required[_Reference]
    spec: ClaimSpec


class Template(TypedDict, total=False):
    metadata: Metadata
    spec: Required[_PodSpec]


class _JobTemplate(TypedDict, total=False):
    metadata: Metadata


class WorkloadSpec(TypedDict, total=False):
    replicas: _Count
    minReadySeconds: _Count
    progressDeadlineSeconds: _Count
    strategy: _Strategy
    updateStrategy: _Strategy
    volumeClaimTemplates: list[_ClaimTemplate]
    workloadRef: _Reference
    ordinals: dict[str, _Count]
    jobTemplate: _JobTemplate


class _ServicePort(TypedDict, total=False):
    port: Required[int]
    targetPort: int | str
    name: str
    appProtocol: str


def _plain_labels(selector: object) -> None:
    if isinstance(selector, dict) and isinstance(selector.get("matchLabels"), dict):
        raise Misfit("is not a field of a Service. Put the labels directly under spec.selector", "matchLabels")
    check(Texts, selector)


class ServiceSpec(TypedDict, total=False):
    selector: Annotated[object, _plain_labels]
    ports: list[_ServicePort]
    publishNotReadyAddresses: bool


class BudgetSpec(TypedDict, total=False):
    selector: _Selector
    minAvailable: _Amount
    maxUnavailable: _Amount


class _Taint(TypedDict):
    key: str
    effect: str


class NodeSpec(TypedDict, total=False):
    taints: list[_Taint]


class _Scope(TypedDict, total=False):
    scopeName: Required[str]
    operator: Required[str]
    values: list[str]


class QuotaFields(TypedDict, total=False):
    """The spec or the status of a quota."""

    hard: dict[str, str | float]
    used: dict[str, str | float]
    scopes: list[str]
    scopeSelector: dict[str, list[_Scope]]


class AutoscalerSpec(TypedDict, total=False):
    scaleTargetRef: Required[_Reference]
    minReplicas: _Count
    maxReplicas: _Count
    minReplicaCount: _Count
    maxReplicaCount: _Count


class _WebhookService(TypedDict):
    namespace: str
    name: str


class _WebhookClient(TypedDict, total=False):
    service: _WebhookService


class _WebhookRule(TypedDict):
    apiGroups: list[str]
    resources: list[str]
    operations: list[str]


class WebhookFields(TypedDict, total=False):
    name: Required[str]
    clientConfig: Required[_WebhookClient]
    rules: list[_WebhookRule]
    failurePolicy: Literal["Fail", "Ignore"]
    timeoutSeconds: _Count
    namespaceSelector: _Selector
    objectSelector: _Selector
