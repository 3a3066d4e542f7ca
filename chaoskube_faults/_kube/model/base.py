"""What every object of the model has in common."""

import math
import re
from typing import ClassVar, NamedTuple

from chaoskube_shared import objects
from chaoskube_shared.kube import Json, Resource

type Version = tuple[int, int]  # of Kubernetes, such as (1, 34)
type Amount = int | str  # a count, or a percentage such as "25%"

HOOK_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook")


class Identity(NamedTuple):
    namespace: str
    kind: str
    name: str


def identity_of(item: Json) -> Identity:
    return Identity(item["metadata"].get("namespace") or "default", item["kind"], objects.name_of(item))


def version_of(text: str) -> Version:
    """Read a version such as 1.34 or v1.34.2-eks-1."""
    major, minor = re.findall(r"[0-9]+", text)[:2]
    return int(major), int(minor)


def scaled(amount: Amount, total: int, *, up: bool) -> int:
    """Return the count that `amount` stands for, rounding a percentage of `total` up or down."""
    if isinstance(amount, int):
        return amount
    share = int(amount.removesuffix("%")) * total / 100
    return math.ceil(share) if up else math.floor(share)


def is_test_hook(annotations: dict[str, str]) -> bool:
    """Tell whether only `helm test` creates the object."""
    hooks = {hook.strip() for hook in str(annotations.get("helm.sh/hook")).split(",")}
    return hooks <= {"test", "test-success", "test-failure"}


class KubeObject:
    resource: ClassVar[Resource]

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.identity = identity_of(raw)
        self.ns, self.kind, self.name = self.identity
        self.spec: Json = raw.get("spec") or {}
        self.status: Json = raw.get("status") or {}

    @classmethod
    def describes(cls, item: Json) -> bool:
        """Tell whether `item` is of this kind. A custom resource may have the name of a built-in kind."""
        api_version = item.get("apiVersion", cls.resource.api_version)  # the items of a list leave it out
        return bool(item["kind"] == cls.resource.kind and api_version.rpartition("/")[0] == cls.resource.group)

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    @property
    def key(self) -> str:
        return f"{self.ns}/{self.title}"

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"].get("uid", ""))

    @property
    def owner_uid(self) -> str | None:
        """The uid of its controller."""
        return (objects.controller_of(self.raw) or {}).get("uid")

    @property
    def labels(self) -> dict[str, str]:
        return objects.labels_of(self.raw)

    @property
    def annotations(self) -> dict[str, str]:
        return objects.annotations_of(self.raw)

    def __repr__(self) -> str:
        return self.key
