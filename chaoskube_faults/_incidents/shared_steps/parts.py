"""The three parts of a scenario: a fault, the trigger that meets it in real life, and the criteria that must hold.

Each part writes its steps into an experiment, and by default a replay runs those same steps. A part overrides that
where a sandbox allows a more direct way than a user's cluster does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from chaoskube_faults._inputs.toolkit import Values

from .draft import Draft
from .replay import Batch, Replay


class Fault(ABC):
    takes_nodes_down = False

    @abstractmethod
    def write(self, draft: Draft) -> None:
        """Add the actions that inject it."""

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        """Add its steps, and yield each time that it is in force."""
        self.write(draft)
        yield

    def turns_in_replay(self, batch: Batch) -> Iterator["Fault"]:
        """Inject it for all workloads of the batch, and yield the fault that is then in force."""
        batch.inject(self.write, **self.for_a_whole_batch())
        yield self

    def for_a_whole_batch(self) -> Values:
        """Return the arguments with which one injection covers many workloads."""
        return {}

    def evidence(self, replay: Replay) -> str | None:
        """Say how we know that the workload met the fault, or return None if it is out of the fault's reach.

        It is asked after the trigger, and raises `Inconclusive` if the fault should have hit and did not.
        """
        return ""


class NoFault(Fault):
    """For an incident in which the trigger alone can do the harm."""

    def write(self, draft: Draft) -> None:
        return None


class Trigger(ABC):
    can_repeat = False  # the workload recovers from it, so a replay may pull it again

    @abstractmethod
    def write(self, draft: Draft) -> None:
        """Add the actions that make it happen."""

    def pull(self, replay: Replay) -> None:
        replay.perform(self.write)


class Criterion(ABC):
    @abstractmethod
    def write(self, draft: Draft) -> None:
        """Add the probes that judge it."""

    def before_the_fault(self, replay: Replay) -> None:
        return None

    def before_the_trigger(self, replay: Replay) -> None:
        return None

    def judge(self, replay: Replay) -> str | None:
        """Say what held, or raise `Deviated` or `Inconclusive`."""
        return replay.demand(self.write)
