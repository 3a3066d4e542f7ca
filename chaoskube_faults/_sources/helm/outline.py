"""What a release can be given as values, going by the values, schemas and templates of its chart and subcharts."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files
from chaoskube_faults._sources.manifest import ChartRelease, Json
from chaoskube_faults._sources.workspace import Workspace

from . import finding, templates, values
from .rendering import copy_of
from .templates import ValuePath

_MAX_DEPTH = 12
_MAX_DECLARED = 50_000  # references can make a small schema declare millions
# How sure it is that a template reads a value.
NAMED, LIKELY, POSSIBLE = 3, 2, 1


class Outline:
    def __init__(self, release: ChartRelease, workspace: Workspace) -> None:
        self.templates: dict[str, tuple[ValuePath, str]] = {}  # by helm's name for it, with its chart's key in values
        self._definitions: dict[str, str] = {}
        self._whole: dict[str, Template] = {}
        self._declared: set[ValuePath] = set()
        folder = copy_of(release.chart, workspace, checks_schema=release.checks_schema).folder
        self._values = self._read(folder, "", (), uses_defaults=release.uses_default_values)
        self._values = values.merged(self._values, values.given_to(release))
        self._declared.update(path for path, _ in _entries(self._values))

    def value_at(self, path: ValuePath) -> Any:
        """Return the value that is in force, or None."""
        found: Any = self._values
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def template(self, name: str) -> "Template":
        """Return a template, together with all the named templates that it includes."""
        if name not in self._whole:
            prefix, text = self.templates.get(name, ((), ""))
            texts, seen = [text], set()
            for one in texts:
                for included in templates.includes_in(one):
                    if included not in seen:
                        seen.add(included)
                        texts.append(self._definitions.get(included, ""))
            self._whole[name] = Template(self, prefix, "\n".join(texts))
        return self._whole[name]

    @cached_property
    def children(self) -> dict[ValuePath, set[str]]:
        """The keys of each mapping that the values or a schema have."""
        found = defaultdict(set)
        for path in self._declared:
            found[path[:-1]].add(path[-1])
        return dict(found)

    def _read(self, chart: Path, source: str, prefix: ValuePath, *, uses_defaults: bool = True) -> Json:
        """Take in a chart's templates and schema, and return its default values with those of its subcharts."""
        defaults: Json = {}
        listed = [_mapping_in(chart / name).get("dependencies") for name in ("Chart.yaml", "requirements.yaml")]
        dependencies = [one for some in listed if isinstance(some, list) for one in some if isinstance(one, dict)]
        for inner in sorted(filter(Path.is_dir, (chart / "charts").glob("[!._]*"))):
            name = str(finding.about(inner).get("name"))
            for key in [str(one.get("alias") or name) for one in dependencies if one.get("name") == name] or [name]:
                defaults[key] = self._read(inner, f"{source}charts/{key}/", (*prefix, key))
        for path in sorted(filter(Path.is_file, chart.glob("templates/**/*"))):
            text = templates.without_comments(path.read_text(errors="replace"))
            self._definitions |= templates.definitions_in(text)
            if not path.name.startswith("_"):
                self.templates[f"{source}{path.relative_to(chart).as_posix()}"] = prefix, text
        with suppress(OSError, ValueError):
            schema = json.loads((chart / "values.schema.json").read_bytes())
            self._declared.update(islice(_declared_in(schema, schema, prefix, ()), _MAX_DECLARED))
        return values.merged(defaults, _mapping_in(chart / "values.yaml") if uses_defaults else {})


class Template:
    def __init__(self, outline: Outline, prefix: ValuePath, text: str) -> None:
        self.text, self.prefix, self._outline = text, prefix, outline
        self._mappings: dict[tuple[str, ...], dict[ValuePath, int]] = {}

    @cached_property
    def named(self) -> set[ValuePath]:
        """The values that it names in full, such as `.Values.image.tag`."""
        return {path for one in self._references if (path := self._named_by(one))}

    @cached_property
    def _references(self) -> set[templates.Reference]:
        return set(templates.references_in(self.text))

    @cached_property
    def _fields(self) -> dict[tuple[str, ...], set[str]]:
        """The fields that are read from each variable, and from each of its fields."""
        fields = defaultdict(set)
        for variable, keys in self._references:
            for number, key in enumerate(keys):
                fields[variable, *keys[:number]].add(key)
        return fields

    def values_named(self, pattern: str) -> dict[ValuePath, int]:
        """Return the values that it may read and whose last key matches, each with how sure that is."""
        matches = re.compile(pattern, re.IGNORECASE).search
        found: dict[ValuePath, int] = {}
        for parent, own in self._outline.children.items():
            if any(parent[:length] in self.named for length in range(len(self.prefix) + 1, len(parent) + 1)):
                found |= {(*parent, key): POSSIBLE for key in own if matches(key)}
        for variable, keys in self._references:
            for number, key in enumerate(keys, 1):
                if matches(key):
                    self._add(templates.Reference(variable, keys[:number]), found)
        return found

    def values_around(self, field: str) -> dict[ValuePath, int]:
        """Return the values that it may read where it writes a field, whatever their names."""
        found: dict[ValuePath, int] = {}
        for reference in set(templates.references_in(templates.around(self.text, field))):
            self._add(reference, found)
        return found

    def _add(self, reference: templates.Reference, found: dict[ValuePath, int]) -> None:
        for path, certainty in self._meanings_of(reference):
            found[path] = max(certainty, found.get(path, 0))

    def _named_by(self, reference: templates.Reference) -> ValuePath:
        if "Values" not in reference.keys:
            return ()
        keys = reference.keys[reference.keys.index("Values") + 1 :]
        return keys if keys[:1] == ("global",) else (*self.prefix, *keys)

    def _meanings_of(self, reference: templates.Reference) -> Iterator[tuple[ValuePath, int]]:
        variable, keys = reference
        if "Values" in keys:
            yield from [(path, NAMED)] if (path := self._named_by(reference)) else []
            return
        for number in range(len(keys)) if not keys[0][0].isupper() else ():
            for parent, certainty in self._mappings_like((variable, *keys[:number])).items():
                has_it = keys[number] in self._outline.children.get(parent, ())
                yield (*parent, *keys[number:]), certainty + has_it

    def _mappings_like(self, holder: tuple[str, ...]) -> dict[ValuePath, int]:
        """A variable may be a mapping that the template names, or one whose keys are mostly read from it."""
        if holder not in self._mappings:
            fields, found = self._fields[holder], {}
            for parent, own in self._outline.children.items():
                if parent[: len(self.prefix)] == self.prefix and (shared := len(own & fields)):
                    if parent in self.named:
                        found[parent] = POSSIBLE
                    elif parent and (shared > 2 or 2 * shared > len(own)):
                        found[parent] = 0
            empty = (path for path in self.named if self._outline.value_at(path) == {})
            self._mappings[holder] = found | dict.fromkeys(empty, POSSIBLE)
        return self._mappings[holder]


def _mapping_in(path: Path) -> Json:
    with suppress(Refused):
        return next(iter(files.mappings_in(files.content_of(path))), {}) if path.is_file() else {}
    return {}


def _entries(mapping: Json, above: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    for key, value in mapping.items():
        yield (path := (*above, str(key))), value
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            yield from _entries(value, path)


def _declared_in(schema: Any, root: Json, above: ValuePath, followed: tuple[str, ...]) -> Iterator[ValuePath]:
    if not isinstance(schema, dict) or len(above) >= _MAX_DEPTH:
        return
    if isinstance(link := schema.get("$ref"), str) and link not in followed and len(followed) < _MAX_DEPTH:
        target: Any = root
        for key in link.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        yield from _declared_in(target, root, above, (*followed, link))
    for key, inner in schema["properties"].items() if isinstance(schema.get("properties"), dict) else ():
        yield (*above, key)
        yield from _declared_in(inner, root, (*above, key), followed)
