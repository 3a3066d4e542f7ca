"""The JSON Schema of one argument or setting, from its type.

A schema may let a bad value through, but never marks a good one. Each is flat, since editors explain `anyOf` badly:
`pattern` holds only for text and `minimum` only for numbers, so one schema takes every spelling of a value.
"""

import re
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeAliasType, Union, get_args, get_origin

from chaoskube_faults._families import GUARDS
from chaoskube_faults._inputs.values import MAX_LIST, Matching, OneOf, Several

VARIABLE = r"\$[{A-Za-z_]"
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "min_length": "minItems"}


def any_case(pattern):
    """JSON Schema's patterns take no flags."""
    return re.sub(r"(?<!\\)[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)


def spelt(types, pattern, description, **more):
    return {"type": types.split(), "pattern": pattern, "description": description, **more}


def words(choices):
    """`examples` and not `enum`, so that editors offer one spelling and accept all."""
    pattern = "|".join(any_case(re.escape(word.lower())).replace(r"\-", "[-_]") for word in choices)
    return spelt("string", pattern, f"One of: {', '.join(choices)}.", examples=list(choices))


def finished(schema, *, may_be_empty=False):
    """Anchors the pattern, and lets a variable through. An optional value that is empty takes its default."""
    schema = schema | {"type": list(dict.fromkeys([*schema["type"], *(["null"] if may_be_empty else [])]))}
    if "pattern" in schema:
        schema["pattern"] = rf"{VARIABLE}|^\s*({schema['pattern']}){'?' if may_be_empty else ''}\s*$"
        schema["patternErrorMessage"] = schema["description"]  # VS Code and the YAML language server show it
    return schema


def list_of(item):
    """One value stands for a list of it, and text is split at its commas."""
    schema = {key: value for key, value in item.items() if key not in ("pattern", "examples")}
    schema |= {"type": ["array", *item["type"], "null"], "items": finished(item), "maxItems": MAX_LIST}
    if "pattern" in item:
        schema["pattern"] = rf"({item['pattern']})?(\s*,\s*({item['pattern']})?)*"
    return schema | {"description": f"A list, or text with commas. {item.get('description', '')}".strip()}


_TIME_UNIT = any_case("ms|(sec|second|min|minute|hour)s?|s|m|h")
_AMOUNT = rf"{_NUMBER}\s*{any_case('((k|m|g)i?)?')}"
_TIME = spelt(
    "string number",
    rf"{_NUMBER}|({_NUMBER}\s*({_TIME_UNIT})\s*)+",
    "Seconds, or a time such as 500ms, 30s or 1m30s.",
    minimum=0,
)
_TEXT = {"type": ["string", "integer"]}
# By the name of a type or of its alias. Any other alias is read through.
_KNOWN = {
    "Seconds": _TIME,
    "Duration": _TIME | {"exclusiveMinimum": 0},
    "Rate": spelt(
        "string",
        _AMOUNT + any_case(r"(bits?|bytes?|b)(\s*/\s*s(ec)?|ps)"),
        "A rate with its unit, such as 512kbit/s, 256KiB/s or 10MB/s.",
    ),
    "Size": spelt("string number", _AMOUNT + any_case("(bytes?|b)?"), "Bytes, or a size such as 64KiB.", minimum=0),
    "Share": spelt(
        "string number", r"\d*\.?\d+(e-\d+)?\s*%?", "A share, such as 0.25 or 25%.", exclusiveMinimum=0, maximum=1
    ),
    "Selector": {
        "type": ["string", "object", "array", "number", "boolean", "null"],
        "description": "A label selector as for kubectl, such as app=web,tier in (a,b), or a mapping.",
    },
    "ImageName": _TEXT | {"description": "An image, such as registry.example.com/team/app:1.2."},
    "Registry": _TEXT | {"description": "A registry's host, such as docker.io or registry.example.com:5000."},
    "Overrides": list_of(words(GUARDS)),
    "str": _TEXT,
    "int": spelt("string integer", r"[-+]?[\d_]+(\.0*)?", "A whole number."),
    "float": spelt("string number", rf"[-+]?{_NUMBER}([eE][-+]?\d+)?", "A number."),
    "bool": spelt("boolean string integer", any_case("true|false|yes|no|on|off|t|f|y|n|0|1"), "true or false."),
    "dict": {"type": ["object", "string"]},
    "list": {"type": ["array", "string"]},
}


def schema_of(field):
    """`field` is pydantic's."""
    schema = _narrowed(_of_type(field.annotation), field.metadata)
    return finished(schema, may_be_empty=not field.is_required())


def _of_type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _narrowed(_of_type(arguments[0]), arguments[1:])
    if origin in (Union, UnionType):
        options = [_of_type(option) for option in arguments if option is not NoneType]
        return options[0] if len(options) == 1 else {"type": [kind for option in options for kind in option["type"]]}
    if origin is Several:
        return list_of(_of_type(arguments[0]))
    if origin is Literal:  # unless `OneOf` says otherwise, its validator may know more spellings
        return {key: value for key, value in words(arguments).items() if key != "pattern"}
    if (name := (origin or annotation).__name__) in _KNOWN:
        return _KNOWN[name]
    if isinstance(annotation, TypeAliasType):
        return _of_type(annotation.__value__)
    raise TypeError(f"Say how {annotation} is written, in {__file__}")


def _narrowed(schema, metadata):
    for entry in metadata:
        schema = _narrowed(schema, getattr(entry, "metadata", ()))  # of a nested Field
        schema = schema | {word: getattr(entry, name) for name, word in _BOUNDS.items() if hasattr(entry, name)}
        match getattr(entry, "func", None):
            case Matching(pattern, what):
                schema |= {"pattern": pattern, "description": f"The name of {what}."}
            case OneOf(choices):
                schema = words(choices)
    return schema
