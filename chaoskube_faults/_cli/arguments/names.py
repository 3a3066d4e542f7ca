"""Describes the names that commands take, so that a bad one is refused before the cluster is asked."""

from collections.abc import Sequence

from pydantic import BaseModel

from chaoskube_faults._inputs.values import ImageName, Name, Namespace, Several


class Names(BaseModel):
    name: Name = "any"
    namespaces: Sequence[Namespace] = ()
    canary: ImageName | None = None


class Places(BaseModel):
    namespace: Several[Namespace]
