"""An incident's prediction: a list of small rules, each a pure function from a workload to a cause or to None."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chaoskube_faults._kube.model import Workload

from .changes import Change


@dataclass(frozen=True)
class Cause:
    reason: str  # it names the field
    changes: Sequence[Change] = ()
    advice: str | None = None  # where no change to a manifest helps
    fails_callers: bool = False  # requests to it fail, so it is more than a delay or a breach of its budget
    is_assumed: bool = False  # another program would not break with these manifests, and no fact says that this does


type Rule = Callable[[Workload], Cause | None]
type Assumption = Callable[[Workload], str | None]  # a sentence on what the manifests cannot tell


def id_of(rule: Rule) -> str:
    """Return the stable id of a rule's cause, which is its function's name. Users' reports hold it."""
    return rule.__name__.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Prediction:
    incident: str
    applies_to: Callable[[Workload], bool]
    rules: Sequence[Rule]
    why_it_holds: Callable[[Workload], str]
    assumptions: Sequence[Assumption] = ()
    about_the_program: Sequence[Assumption] = ()  # those without which a finding that holds might break

    def assumptions_for(self, workload: Workload) -> list[str]:
        every = (*self.about_the_program, *self.assumptions)
        return [sentence for assumption in every if (sentence := assumption(workload))]

    def rests_on_the_program(self, workload: Workload, causes: dict[str, Cause]) -> bool:
        """Tell whether the answer would be another if an assumption about the program were wrong."""
        if causes:
            return all(cause.is_assumed for cause in causes.values())
        return any(assumption(workload) for assumption in self.about_the_program)
