"""What a family writes an incident with: its subject, its prediction and fix, its experiment, and its replay."""

from collections.abc import Callable
from dataclasses import dataclass

from .changes import Prediction
from .draft import Draft
from .subject import Subject
from .trial import Trial


@dataclass(frozen=True)
class Replay:
    """How an incident is proved on many workloads at once, and what that asks of their twin."""

    run: Callable[[Trial], None]
    caches_images: bool = False  # on every node
    publishes_releases: bool = False  # so that a new release can be pulled
    attaches_volumes: bool = False
    keeps_webhooks: bool = False
    keeps_long_stops: bool = False


@dataclass(frozen=True)
class Incident:
    """A fault, the trigger that meets it in real life, and what must hold meanwhile.

    `init` takes any incident, and `audit` those that have a prediction and a replay.
    """

    name: str
    description: str
    write: Callable[[Draft], None]
    predict: Callable[[Subject], Prediction | None] | None = None  # pure. None where the incident does not apply.
    replay: Replay | None = None
    takes_jobs: bool = False
    column: int = 0  # its place in the audit's table
