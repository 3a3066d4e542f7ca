"""Parses and matches label selectors, in kubectl's spelling and in the API's."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

_VALUE = r"(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)"
_KEY = rf"(?:[a-z0-9][a-z0-9.-]{{0,252}}/)?{_VALUE}"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE}?)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]+)\))?",
    re.ASCII,
)
_MAX_TERMS = 50


class Term(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @property
    def is_equality(self) -> bool:
        return self.operator == "In" and len(self.values) == 1

    def matches(self, labels: dict[str, str]) -> bool:
        present = labels.get(self.key) in self.values if self.values else self.key in labels
        return present == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        if not self.values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True)
class LabelSelector:
    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, given: object) -> Self:
        if isinstance(given, dict):
            if given.keys() & {"matchLabels", "matchExpressions"}:
                given = cls.from_api(given)
            else:
                given = ",".join(f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in given.items())
        elif isinstance(given, list):
            given = ",".join(map(str, given))
        text = "" if given is None else str(given).strip()
        if text.count(",") >= _MAX_TERMS:
            raise ValueError(f"a selector may have at most {_MAX_TERMS} terms and values")
        return cls(tuple(_parse_term(part.strip()) for part in re.split(r",(?![^(]*\))", text)) if text else ())

    @classmethod
    def from_api(cls, selector: dict[str, Any] | None) -> Self:
        selector = selector or {}
        equal = [Term(key, "In", (value,)) for key, value in selector.get("matchLabels", {}).items()]
        others = [
            Term(term["key"], term["operator"], tuple(term.get("values", ())))
            for term in selector.get("matchExpressions", ())
        ]
        return cls((*equal, *others))

    def to_api(self) -> dict[str, Any]:
        return {"matchExpressions": [term._asdict() | {"values": list(term.values)} for term in self.terms]}

    def matches(self, labels: dict[str, str]) -> bool:
        for term in self.terms:  # noqa: SIM110, as a large audit asks this very often, and `all` is slower
            if not term.matches(labels):
                return False
        return True

    def example(self) -> dict[str, str]:
        """Return labels that the selector matches."""
        wanted = [term for term in self.terms if term.operator in ("In", "Exists")]
        return {term.key: (*term.values, "true")[0] for term in sorted(wanted, key=lambda term: len(term.values))}

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return ",".join(map(str, self.terms))


EVERYTHING = LabelSelector()


def _parse_term(text: str) -> Term:
    if match := _TERM.fullmatch(text):
        if match["absent"]:
            return Term(match["absent"], "DoesNotExist")
        if match["sign"]:
            return Term(match["key"], "NotIn" if match["sign"] == "!=" else "In", (match["value"],))
        if not match["word"]:
            return Term(match["key"], "Exists")
        values = tuple(value.strip() for value in match["values"].split(","))
        if all(re.fullmatch(_VALUE, value, re.ASCII) for value in values):
            return Term(match["key"], "In" if match["word"] == "in" else "NotIn", values)
    raise ValueError(f"{text!r} is not a selector term, such as app=web, tier!=db or env in (a,b)")
