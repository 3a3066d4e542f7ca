"""Changes a fault in force, with the checks and guards that it began with.

An argument is a strength if it has one of the names below, and so has a field of the fault's rules.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from chaoskube_faults._faults.lifecycle.fault import ActiveFault
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import units

STRENGTHS = ("bandwidth", "delay", "jitter", "share", "times", "retry_after", "seconds", "hold")
ADJUSTABLE = (*STRENGTHS, "duration")
_NOT_THE_TARGET = (*ADJUSTABLE, "allow")


def is_same_fault(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Return whether two sets of one action's arguments differ only in strength, duration and `allow`."""
    return all(one[key] == other[key] for key in one if key not in _NOT_THE_TARGET)


@dataclass
class Adjuster:
    fault: ActiveFault
    arguments: Values
    check: Callable[[Values], Values]  # of some of the action's arguments
    plan: Callable[[Values, float], Plan]  # also takes the time left, and raises `Refused` if a guard objects
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def adjust(self, changes: Values, by: str) -> str:
        """Apply the changes, and describe the fault as it then is. A `duration` is the time left from now."""
        with self._turn:
            refuse_fixed(self.fault.result["action"], changes, self.arguments)
            return self._apply(self.check(changes), changes, by)

    def _apply(self, checked: Values, changes: Values, by: str) -> str:
        fault, before = self.fault, self.arguments
        after: Values = before | checked | {"allow": [*before["allow"], *checked.get("allow", ())]}
        strengths = {key: after[key] for key in STRENGTHS if key in before and after[key] != before[key]}
        left = after["duration"] if "duration" in changes else None
        whole = fault.result["duration"] + (0 if left is None else left - fault.seconds_left)
        # To end a fault sooner needs no guard's consent.
        plan = None
        if strengths or whole > fault.result["duration"]:
            plan = self.plan(after | {"duration": whole}, left or 0)
        written = {key: value for key, value in changes.items() if key != "allow"}
        fault.adjust(plan if strengths else None, list(strengths), left, written, by)
        self.arguments = after
        return f"{fault.plan.summary}, for at most {units.format_seconds(round(fault.seconds_left))} more"


def refuse_fixed(action: str, changes: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    adjustable = [key for key in ADJUSTABLE if key in arguments]
    for key in changes:
        if key not in (*adjustable, "allow"):
            raise Refused(
                f"The argument {key} of {action} cannot be changed while the fault is active. These can: "
                f"{', '.join(adjustable)}. For any other change, end the fault and start a new one."
            )
    if not changes.keys() - {"allow"}:
        raise Refused(
            f"Nothing was given to change in the fault {action}. Give a new value for one of: {', '.join(adjustable)}."
        )
