"""Defines what the rules of every fault share. Rules are immutable: a change replaces them whole."""

from dataclasses import dataclass
from typing import Annotated

from .units import parse_seconds, parse_share, parse_size

type StoredSeconds = Annotated[float, parse_seconds]
type StoredShare = Annotated[float, parse_share]
type StoredSize = Annotated[int, parse_size]


@dataclass(frozen=True, kw_only=True)
class Rules:
    revision: int = 0  # a proxy names it once it follows these rules
