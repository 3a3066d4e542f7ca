"""Defines the types of activities' arguments and of settings, and explains values that do not fit them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator, ValidationError
from pydantic_core import ErrorDetails

from chaoskube_shared.units import checked_rate, parse_seconds, parse_share, parse_size

from . import Refused, suggestion
from .images import Image, parse_registry
from .selectors import LabelSelector

ALL_NAMESPACES = "*"
MAX_LIST = 100
_MAX_TEXT = 4096
_LONGEST_TIME = 7 * 24 * 3600


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("give text")
    return str(value).strip()


def _listed(value: object) -> object:
    """Turn a value into a list. `--var` can pass only text, so commas separate too."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _seconds(value: object) -> float:
    if (seconds := parse_seconds(value)) > _LONGEST_TIME:
        raise ValueError("a time may be at most 7 days")
    return seconds


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    if isinstance(value, float) and abs(value) >= 2**53:
        raise ValueError("a decimal number this large has lost digits: write it whole, or in quotes")
    return value


@dataclass(frozen=True)
class Matching:
    pattern: str
    what: str

    def __call__(self, text: str) -> str:
        if not re.fullmatch(self.pattern, text):
            raise ValueError(f"this is not the name of {self.what}")
        return text


@dataclass(frozen=True)
class OneOf:
    words: tuple[str, ...]

    def __call__(self, value: object) -> str:
        words = {word.lower(): word for word in self.words}
        typed = str(value).strip().lower().replace("_", "-")
        if typed not in words:
            raise ValueError(f"unknown{suggestion(typed, self.words)}")
        return words[typed]


def matching(pattern: str, what: str) -> AfterValidator:
    """Require a pattern. It goes into the JSON Schema too, so it must mean the same in JavaScript."""
    return AfterValidator(Matching(pattern, what))


def one_of(literal: Any) -> BeforeValidator:
    """Accept a `Literal`'s words in any case, and with `_` for `-`."""
    return BeforeValidator(OneOf(get_args(literal)))


_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"

type Text = Annotated[str, BeforeValidator(_text)]
type Several[T] = Annotated[Sequence[T], BeforeValidator(_listed), Field(max_length=MAX_LIST)]
type Seconds = Annotated[float, PlainValidator(_seconds)]
type Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
type Rate = Annotated[str, PlainValidator(checked_rate)]
type Size = Annotated[int, PlainValidator(parse_size)]
type Share = Annotated[float, PlainValidator(parse_share)]
type Whole = Annotated[int, BeforeValidator(_whole)]
type Count = Annotated[Whole, Field(ge=1)]
type Percentile = Annotated[float, Field(gt=0, le=100)]
type Selector = Annotated[LabelSelector, PlainValidator(LabelSelector.parse)]
type Name = Annotated[Text, matching(r"[a-z0-9]([a-z0-9.:-]{0,251}[a-z0-9])?", "a Kubernetes object")]
type Namespace = Annotated[Text, matching(_LABEL, "a namespace")]
type NamespaceOrAll = Annotated[Text, matching(rf"\*|{_LABEL}", "a namespace, nor * for all of them")]
type NodePath = Annotated[Text, matching(r"(/(?!\.\.(/|$))[\w.@+-]+)+/?", "one absolute path")]
type Registry = Annotated[Text, AfterValidator(parse_registry)]
type ImageName = Annotated[Image, PlainValidator(lambda value: Image.parse(_text(value)))]


def validated[Model: BaseModel](model: type[Model], given: Mapping[str, Any], subject: str, prefix: str = "") -> Model:
    """Return the model for these values, or raise `Refused` with a line for each bad one."""
    problems = [
        f"{prefix}{key}={_shown(value)}: {problem}" for key, value in given.items() if (problem := _screened(value))
    ]
    if not problems:
        try:
            return model.model_validate(given)
        except ValidationError as error:
            problems = [_explained(details, model, given, prefix) for details in error.errors()]
    raise Refused("\n".join(f"{subject}: {problem}" for problem in dict.fromkeys(problems)))


def _screened(value: object) -> str | None:
    for text in map(str, value if isinstance(value, list) else [value]):
        if len(text) > _MAX_TEXT and not isinstance(value, dict):
            return f"a value may have at most {_MAX_TEXT} characters"
        if variable := re.search(r"\$\{[^}]*\}", text):
            return f"{variable[0]} is not set: add it to the experiment's configuration, or pass it with --var"
    return None


def _explained(details: ErrorDetails, model: type[BaseModel], given: Mapping[str, Any], prefix: str) -> str:
    key = str(details["loc"][0])
    if details["type"] == "missing" and len(details["loc"]) == 1:
        return f"{prefix}{key} is required"
    if details["type"] == "extra_forbidden" and len(details["loc"]) == 1:
        aliases = {"namespace": "ns", "selector": "label_selector"}
        known = [prefix + name for name in model.model_fields]
        return f"{prefix}{key} is unknown{suggestion(prefix + aliases.get(key, key), known)}"
    message = details["msg"].removeprefix("Value error, ")
    return f"{prefix}{key}={_shown(given.get(key))}: {message[0].lower()}{message[1:]}"


def _shown(value: object) -> str:
    """Show a value whole or not at all, because part of a secret could not be redacted."""
    text = repr(value)
    return text if len(text) <= 200 else f"<{len(str(value))} characters>"
