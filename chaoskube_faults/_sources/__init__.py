"""Reads Kubernetes objects from what teams keep them in. It needs no cluster, and is importable on any platform."""

from .files import STDIN
from .manifest import Json, Manifest, Omission, Reading
from .options import ReadOptions
from .reader import read_application, read_environments, read_manifests

__all__ = [
    "STDIN",
    "Json",
    "Manifest",
    "Omission",
    "ReadOptions",
    "Reading",
    "read_application",
    "read_environments",
    "read_manifests",
]
