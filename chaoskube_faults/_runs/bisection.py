"""Finds the value of one variable at which an experiment's hypothesis stops holding."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import units

from . import EXIT_CODES
from .result import Bracket, Limit, LimitAttempt, Result

_MAX_STEPS = 12


@dataclass(frozen=True)
class Scale:
    """This reads and writes a variable's values in the user's units."""

    parse: Callable[[str], float]
    show: Callable[[float], str]
    geometric: bool = False

    @classmethod
    def of(cls, low: str, high: str) -> Self:
        with suppress(ValueError):
            units.parse_rate(low), units.parse_rate(high)
            return cls(units.parse_rate, lambda value: units.format_rate(value, like=high), geometric=True)
        if low.strip().isdecimal() and high.strip().isdecimal():
            return cls(float, lambda value: str(round(value)))
        try:
            units.parse_seconds(low), units.parse_seconds(high)
        except ValueError:
            raise Refused(
                f"--from {low} and --to {high} are not two values of the same kind: give two rates (such as 1MB/s), "
                "two times (such as 5s) or two whole numbers."
            ) from None
        return cls(units.parse_seconds, units.format_seconds)

    def between(self, one: str, other: str) -> str:
        a, b = self.parse(one), self.parse(other)
        return self.show(math.sqrt(a * b) if self.geometric else (a + b) / 2)


class _Outcome(NamedTuple):
    verdict: str
    message: str


class _Unknown(Exception):
    """A value was tried twice, and neither run told whether the hypothesis holds."""


@dataclass
class Search:
    variable: str
    low: str
    high: str
    precision: float
    required: str | None = None
    accepts: Callable[[str], bool] = lambda value: True  # whether the experiment can take a value
    trials: list[LimitAttempt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.scale = Scale.of(self.low, self.high)
        ends = sorted(map(self.scale.parse, (self.low, self.high)))
        if ends[0] == ends[1]:
            raise Refused(
                f"--from {self.low} and --to {self.high} are the same value, so there is no range to search. Give two "
                "different values."
            )
        with suppress(ValueError):
            if not self.required or ends[0] <= self.scale.parse(self.required) <= ends[1]:
                return
        raise Refused(
            f"--require {self.required} is outside the range that is searched. Give a value from {self.low} to "
            f"{self.high}."
        )

    def run(self, attempt: Callable[[str], Result]) -> Limit:
        """Search for the limit. `attempt` runs the experiment with a value and returns its result."""
        self._attempt = attempt
        self._ends: dict[str, str] = {}
        self._so_far: Bracket | None = None
        try:
            outcome = self._search()
        except _Unknown as error:
            message = (
                f"The search for the value of {self.variable} at which the probes start to fail was stopped, because "
                f"the trial at {error}"
            )
            if found := self._so_far:
                message = (
                    f"{message.rstrip('.')}. So far, the probes pass at {found['holds']} and fail at {found['breaks']}."
                )
            outcome = _Outcome(self.trials[-1]["verdict"], message)
        return {
            "holds": self._ends.get("holds"),
            "breaks": self._ends.get("breaks"),
            "so_far": None if self._ends else self._so_far,
            "variable": self.variable,
            "message": outcome.message,
            "exit_code": EXIT_CODES[outcome.verdict],
            "required": self.required,
            "logarithmic": self.scale.geometric,
            "trials": self.trials,
        }

    def _search(self) -> _Outcome:
        low_holds, high_holds = self._holds(self.low), self._holds(self.high)
        if low_holds == high_holds:
            message = (
                f"The probes {'pass' if low_holds else 'fail'} with {self.variable} at both {self.low} and {self.high}"
            )
            if self.required:
                return self._against_margin(message, self._holds(self.required))
            return _Outcome(
                "inconclusive", f"{message}, so no limit was found between them. Widen the range with --from and --to."
            )
        good, bad = holds, breaks = (self.low, self.high) if low_holds else (self.high, self.low)
        for _ in range(_MAX_STEPS):
            self._so_far = Bracket(holds=holds, breaks=breaks)
            a, b, middle = self.scale.parse(holds), self.scale.parse(breaks), self._between(holds, breaks)
            if abs(a - b) <= self.precision * max(a, b) or not min(a, b) < self.scale.parse(middle) < max(a, b):
                break
            holds, breaks = (middle, breaks) if self._holds(middle) else (holds, middle)
        # Bisection never contradicts itself, so one more trial on each side looks for a second limit.
        for value, expected in [(self._between(good, holds), True), (self._between(breaks, bad), False)]:
            if self._holds(value) != expected:
                return _Outcome(
                    "inconclusive",
                    "The results contradict each other, so there is no single limit: the probes pass with "
                    f"{self.variable} at {holds} and fail at {breaks}, yet {'fail' if expected else 'pass'} at "
                    f"{value}. The experiment may be flaky: run the search again.",
                )
        self._ends = {"holds": holds, "breaks": breaks}
        message = f"The probes pass with {self.variable} at {holds}, and fail at {breaks}"
        if not self.required:
            return _Outcome("held", f"{message}.")
        a, b, wanted = map(self.scale.parse, (holds, breaks, self.required))
        undecided = min(a, b) < wanted < max(a, b)
        return self._against_margin(
            message, self._holds(self.required) if undecided else abs(wanted - a) < abs(wanted - b)
        )

    def _between(self, one: str, other: str) -> str:
        """Return a value between the two that the experiment accepts, or `one` if there is none."""
        middle = self.scale.between(one, other)
        whole = self.scale.show(round(self.scale.parse(middle)))
        return next(filter(self.accepts, (middle, whole)), one)

    def _against_margin(self, message: str, met: bool) -> _Outcome:
        return _Outcome(
            "held" if met else "deviated",
            f"{message}. They {'pass' if met else 'fail'} at {self.required}, the value that --require asks for.",
        )

    def _holds(self, value: str) -> bool:
        number = self.scale.parse(value)
        for trial in self.trials:
            if trial["number"] == number and trial["verdict"] in ("held", "deviated"):
                return bool(trial["verdict"] == "held")
        for _ in range(2):
            result = self._attempt(value)
            self.trials.append({"value": value, "number": number, "verdict": result["verdict"]})
            if result["verdict"] in ("held", "deviated"):
                return bool(result["verdict"] == "held")
            if result["verdict"] != "inconclusive" or result.get("interrupted"):
                break
        raise _Unknown(f"{value} was {result['verdict']}: {result['cause']}")
