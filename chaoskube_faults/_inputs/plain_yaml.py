"""Builds plain YAML straight from libyaml's events, which takes a third of the time that PyYAML's nodes do.

Plain means mappings, lists and scalars, and that is nearly every manifest. All else is left to the full loader, and so
is every error.
"""

from typing import Any, NamedTuple

import yaml
from yaml import MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

_DEEPEST = 60


class ParsedDocument(NamedTuple):
    content: Any
    line: int | None = None
    item_lines: tuple[int, ...] = ()  # of the entries under `items`, as a List has them


class _NotPlain(Exception):
    """The text has an anchor, a tag, a merge, a repeated key, a key that is no scalar, or very deep nesting."""


def plain_documents(loader: yaml.CSafeLoader) -> list[ParsedDocument] | None:
    """Return the documents that are not empty, or None if they are not plain. That uses the loader up."""
    try:
        return _Builder(loader).documents()
    except (_NotPlain, yaml.YAMLError):
        return None


class _Unquoted(dict[str, Any]):
    """What each scalar without quotes stands for. Manifests repeat most of theirs, so the loader is asked once."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __missing__(self, text: str) -> Any:
        tag = self._loader.resolve(yaml.ScalarNode, text, (True, False))
        is_text = tag == self._loader.DEFAULT_SCALAR_TAG
        self[text] = value = text if is_text else self._loader.construct_document(yaml.ScalarNode(tag, text))
        return value


class _Builder:
    def __init__(self, loader: Any) -> None:
        self._next = loader.get_event
        self._unquoted = _Unquoted(loader)
        self._item_lines: list[int] = []

    def documents(self) -> list[ParsedDocument]:
        documents = []
        while event := self._next():
            if isinstance(event, yaml.NodeEvent):
                self._item_lines = []
                if (content := self._value(event, 0)) is not None:
                    documents.append(ParsedDocument(content, _line_of(event), tuple(self._item_lines)))
        return documents

    def _value(self, event: Any, depth: int, *, is_items: bool = False) -> Any:
        if event.anchor or event.tag or depth > _DEEPEST:
            raise _NotPlain
        if (kind := type(event)) is ScalarEvent:
            return event.value if event.style else self._unquoted[event.value]
        if kind is MappingStartEvent:
            return self._mapping(depth + 1)
        assert kind is SequenceStartEvent
        entries = []
        while type(event := self._next()) is not SequenceEndEvent:
            if is_items:
                self._item_lines.append(_line_of(event))
            entries.append(self._value(event, depth + 1))
        return entries

    def _mapping(self, depth: int) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        event: Any
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is not ScalarEvent or (key := self._value(event, depth)) in mapping:
                raise _NotPlain
            mapping[key] = self._value(self._next(), depth, is_items=depth == 1 and key == "items")
        return mapping


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1
