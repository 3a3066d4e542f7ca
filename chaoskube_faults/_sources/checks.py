"""Checks an object's fields, and takes the default of a Flux variable that no Kustomization here fills in."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_value
from chaoskube_faults._kube.model.validation import validated

from .manifest import INSTALLERS, Manifest

_WITH_A_DEFAULT = re.compile(r"\$\{(\w+):?[=-]([^{}]*)\}")


def checked(manifest: Manifest) -> Manifest:
    """Defaults are taken only where the object is wrong without them, since a container's shell may be meant."""
    try:
        return replace(manifest, content=validated(manifest.content, manifest.place))
    except Refused:
        if (filled := _with_defaults(manifest)) is manifest:
            raise
    return replace(filled, content=validated(filled.content, filled.place))


def with_defaults_if_installer(manifest: Manifest) -> Manifest:
    return _with_defaults(manifest) if manifest.kind in INSTALLERS else manifest


def _with_defaults(manifest: Manifest) -> Manifest:
    names = []

    def filled(value: Any, key: object = None) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner, key) for inner in value]
        is_text = key in ("value", "command", "args")  # where a number would be wrong
        if isinstance(value, str) and not is_text and (variable := _WITH_A_DEFAULT.fullmatch(value)):
            with suppress(ValueError):
                default = parse_value(variable[2])
                names.append(variable[1])
                return default
        return value

    content = manifest.content | {"spec": filled(manifest.content.get("spec"))}
    sentences = [f"The variable {name} is taken to have its default." for name in names]
    return replace(manifest, content=content).assuming(*sentences) if names else manifest
