"""Decides what is rendered, from the text that goes into it. Where the text leaves a doubt, it is rendered."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .manifest import Manifest, Omission

_ANNOTATION = "chaoskube-faults/input-digest"
_NAME = r"([a-z0-9][a-z0-9-]*)"
_WHOLE_VALUE = re.compile(
    rf"""(?:["'`=\[,]|[:,-] +|&[\w-]+ +|^ +){_NAME}(?=["'`,}}\]\\]|[ \r]*(?:#|$))""", re.MULTILINE
)
_AS_A_NAMESPACE = re.compile(rf"""(?:amespace\w*\W+(?:name\W+|(?<=&)[\w-]+\W+)?|default "){_NAME}""")
_AFTER_A_DOT = re.compile(rf"\.{_NAME}")
_FAR_REACHING_KINDS = "CustomResourceDefinition|StorageClass|Node|ValidatingAdmissionPolicy"
_WITH_A_FAR_REACH = re.compile(rf"""WebhookConfiguration|kind["']?: *["']?({_FAR_REACHING_KINDS})\b""")
_TEMPLATED_NAMESPACE = re.compile(r"^[ -]*namespace: *(.*\{\{.*)", re.MULTILINE)
_PLAIN_NAMESPACE = re.compile(r"""["']?\{\{(?![^}]*(?<!required \()print)[^}]*amespace[^}]*\}\}["']?\s*(#.*)?""")
_PIECED_TOGETHER_HOST = re.compile(r"\}\}[\w-]+\.svc|\.[\w-]+\{\{[^}]*\}\}\.svc")


@dataclass(frozen=True)
class Text:
    """A chart's files, a release's values or a kustomization's files."""

    content: str

    @cached_property
    def values(self) -> set[str]:
        """Each value that could be a namespace."""
        return set(_WHOLE_VALUE.findall(self.content))

    @cached_property
    def namespaces(self) -> set[str]:
        """Each value that is given as one."""
        return set(_AS_A_NAMESPACE.findall(self.content))

    @cached_property
    def domains(self) -> set[str]:
        """Each word that could be the namespace in a host's name."""
        return set(_AFTER_A_DOT.findall(self.content))

    @cached_property
    def may_reach_any_namespace(self) -> bool:
        text = self.content
        has_affinity_across = "namespaceSelector" in text and "requiredDuringScheduling" in text
        makes_up_names = not all(map(_PLAIN_NAMESPACE.fullmatch, _TEMPLATED_NAMESPACE.findall(text)))
        makes_up_hosts = ".svc" in text and bool(_PIECED_TOGETHER_HOST.search(text))
        return has_affinity_across or makes_up_names or makes_up_hosts or bool(_WITH_A_FAR_REACH.search(text))


class ChartText(NamedTuple):
    digest: str
    texts: list[Text]
    used: set[Path]


@dataclass
class Selection:
    """What to render. It only grows, and the readings of both commits share it."""

    changed_files: set[Path]  # what takes one in is rendered at once, which only saves a reading
    digests: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # all that may lie in one or refer to it is rendered
    called_namespaces: set[str] = field(default_factory=set)  # only what may lie in one
    words: set[str] = field(default_factory=set)
    postponed: dict[str, Sequence[Text]] = field(default_factory=dict)  # by digest
    charts: dict[Hashable, ChartText | None] = field(default_factory=dict)  # so that each is read once

    def wants(self, digest: str, texts: Sequence[Text]) -> bool:
        return digest in self.digests or any(map(self._concerns, texts))

    def _concerns(self, text: Text) -> bool:
        if any(word in text.content for word in self.words):
            return True
        return bool(self.namespaces) and (
            text.may_reach_any_namespace
            or not self.namespaces.isdisjoint(text.domains)
            or not self.namespaces.isdisjoint(text.values)
            or not self.called_namespaces.isdisjoint(text.namespaces)
        )

    def placeholder(self, digest: str, texts: Sequence[Text], name: str, file: str) -> Manifest | None:
        """Return what stands for the objects, or None if they are wanted.

        It is a pod, so that it makes an environment as they would, and a hook, so that no post-renderer is run for it.
        """
        if self.wants(digest, texts):
            return None
        self.postponed[digest] = texts
        metadata = {"name": f"postponed-{name[:40]}", "annotations": {_ANNOTATION: digest, "helm.sh/hook": "test"}}
        spec = {"containers": [{"name": "none", "image": "none"}]}
        return Manifest({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}, file)


def digest_in(item: Manifest | Omission) -> str | None:
    """Return the digest of a placeholder, or None for anything else."""
    return item.annotations.get(_ANNOTATION) if isinstance(item.annotations, dict) else None
