"""Defines a fault's record. It is stored on a ClusterRole, which owns all else that the fault creates.

One annotation holds the record and another the runner's heartbeat. While the fault is armed, the role carries one
finalizer for each proxy. Deleting the role therefore asks the fault to end, and it goes only when every proxy
has undone its part. The format is versioned and described in docs/formats.md.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated, Self

from .kube import CLUSTER_ROLES, STRATEGIC_PATCH, Api, Json, tolerating
from .objects import MANAGER, annotations_of
from .stored import Fields, read
from .undo import UndoStep, UnknownStep, read_step

VERSION = 1
MANAGED_BY = "app.kubernetes.io/managed-by"
FAULT_LABEL = "chaoskube-faults/fault"
RECORD = "chaoskube-faults/record"
HEARTBEAT = "chaoskube-faults/heartbeat"
SERVING = "chaoskube-faults/serving"  # the pod that has taken over last, where one hands over to the next
FIXTURES_SUFFIX = "-scene"  # ends the name of the record that owns an experiment's own objects
OURS = {MANAGED_BY: MANAGER}
_FINALIZER = "chaoskube-faults/proxy-"

SECRET_FOLDER = "/secret"
USUAL_USER = 65532
BEAT_SECONDS = 2
SILENCE_SECONDS = 15  # without a heartbeat for this long, a fault ends

# What no other fault may act on meanwhile: a list of values for each key. An empty or absent list stands for all.
type Reservation = dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class HostPath:
    path: str
    type: str
    at: str = ""  # where the pod sees it
    writable: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "at", self.at or self.path)


@dataclass(frozen=True, kw_only=True)
class Variant:
    """This holds the settings for the proxies whose nodes are not laid out as most are."""

    indexes: list[int]
    host_paths: list[HostPath]
    rules: Fields  # those that differ


@dataclass(frozen=True)
class Role:
    ns: str | None
    rules: list[Json]


@dataclass(frozen=True, kw_only=True)
class ProxySpec:
    """This holds enough to start a fault's proxies again."""

    addon: str  # which entry file of proxies/ runs
    namespace: str
    temporary: bool  # the namespace is made for the fault
    nodes: list[str]  # a proxy on each; with none, one proxy anywhere
    host_paths: list[HostPath]
    services: list[str]
    role: Role
    image: str
    pull_secret: str | None
    tolerations: list[Json]
    resources: Json
    undo_seconds: float = 0
    daemon_on: list[str] = field(default_factory=list)  # each proxy's node, if DaemonSets run them and not Jobs
    avoids: list[str] = field(default_factory=list)  # nodes that a proxy which may run anywhere keeps off
    variants: list[Variant] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)  # the proxies that the fault goes on without
    user: int = USUAL_USER  # of a proxy that may run anywhere
    priority_class: str | None = None
    has_secret: bool = False  # a Secret holds what the proxy needs and a record must not show

    @property
    def count(self) -> int:
        return len(self.nodes) or 1

    @property
    def taking_part(self) -> list[int]:
        return [index for index in range(self.count) if index not in self.left_out]

    def variant_of(self, index: int) -> Variant:
        usual = Variant(indexes=[], host_paths=self.host_paths, rules={})
        return next((variant for variant in self.variants if index in variant.indexes), usual)


@dataclass(frozen=True, kw_only=True)
class Record:
    """This says how to undo a fault. Release 0.1 cannot read a record with any further field at this level."""

    version: int = VERSION
    name: str
    action: str
    summary: str
    run: str
    started_by: str
    proxy: ProxySpec | None = None  # None for a run's temporary objects
    rules: Fields = field(default_factory=dict)  # the proxy knows their type
    undo: list[Annotated[UndoStep, read_step]] = field(default_factory=list)
    exclusive: list[Reservation] = field(default_factory=list)

    @classmethod
    def of(cls, record_role: Json) -> Self:
        """Read a record, and a newer release's as far as it goes. Raise `ValueError` if that is not far enough."""
        fields = json.loads(annotations_of(record_role).get(RECORD, ""))
        try:
            return read(cls, fields)
        except ValueError as error:
            if isinstance(fields, dict) and fields.get("version") != VERSION:
                raise ValueError(_too_new(fields.get("version"))) from error
            raise

    @property
    def beyond_us(self) -> str | None:
        """Return why only a newer release can tell that the fault is undone."""
        if unknown := [step.op for step in self.undo if isinstance(step, UnknownStep)]:
            return f"its undo step {unknown[0]!r} needs a newer chaoskube-faults"
        return _too_new(self.version) if self.version > VERSION else None

    @property
    def annotation(self) -> dict[str, str]:
        return {RECORD: json.dumps(asdict(self))}

    @property
    def path(self) -> str:
        return CLUSTER_ROLES.at(name=self.name)


@dataclass(frozen=True, kw_only=True)
class RequestCounts:
    """This counts the latest requests to a Service."""

    ns: str
    service: str
    requests: int
    failed: int
    commonest_failure: str = ""


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    at: float = 0  # by the API server's clock
    silence: float = SILENCE_SECONDS  # a fault ends if no other heartbeat follows within this
    step: str = ""
    namespaces: list[str] = field(default_factory=list)
    left: float = 0  # seconds
    counting: bool = False  # whether they are running down
    hits: int | None = None
    observing: bool = False  # it is no fault, and lasts as long as its run
    bare: bool = False  # it owns nothing, and only lets others find its run
    listens: bool = False  # its runner answers requests
    title: str = ""  # of the experiment
    act: str = ""
    waiting: bool = False  # `step` is over, and the next has not begun
    served: list[RequestCounts] = field(default_factory=list)

    @classmethod
    def of(cls, record_role: Json) -> Self:
        return read(cls, json.loads(annotations_of(record_role).get(HEARTBEAT, "")))

    @property
    def annotation(self) -> dict[str, str]:
        return {HEARTBEAT: json.dumps(asdict(self))}


def _too_new(version: object) -> str:
    return f"it has record format {version}, which needs a newer chaoskube-faults"


def fixtures_record_name(run: str) -> str:
    """Return the name of the record that owns an experiment's own objects."""
    return f"{MANAGER}-{run}{FIXTURES_SUFFIX}"


def metadata_for(record_role: Json, ns: str | None = None, suffix: str = "") -> Json:
    """Return the metadata of an object that goes when the record does."""
    name = record_role["metadata"]["name"]
    labels = OURS | {FAULT_LABEL: name}
    return {"name": name + suffix, "namespace": ns, "labels": labels, "ownerReferences": [reference_to(record_role)]}


def reference_to(record_role: Json) -> Json:
    name, uid = record_role["metadata"]["name"], record_role["metadata"]["uid"]
    return {"apiVersion": CLUSTER_ROLES.api_version, "kind": CLUSTER_ROLES.kind, "name": name, "uid": uid}


def finalizer(index: int) -> str:
    return f"{_FINALIZER}{index}"


def pending_proxies(record_role: Json) -> list[int]:
    """Return the proxies that are armed and have not yet undone their part."""
    finalizers = record_role["metadata"].get("finalizers", ())
    return [int(name.removeprefix(_FINALIZER)) for name in finalizers if name.startswith(_FINALIZER)]


def release(api: Api, record: Record, index: int) -> None:
    with tolerating(404):
        api.patch(
            record.path, {"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer(index)]}}, STRATEGIC_PATCH
        )
