"""Checks a value against one of the types in `shapes`, and says in plain words what is wrong with it.

pydantic could do that, but to load it and build these types takes longer than all the rest of a small audit. No message
quotes the value, since it may be a secret.
"""

from collections.abc import Callable, Iterable
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, TypeAliasType, get_args, get_origin, get_type_hints, is_typeddict

from chaoskube_faults._inputs.phrases import either

type _Check = Callable[[Any], None]

_IN_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class Misfit(Exception):
    """Its text is what follows the field's path in a sentence, such as "is missing"."""

    def __init__(self, problem: str, *keys: object) -> None:
        super().__init__(problem)
        self.keys = list(keys)  # from the checked value down to the field


def check(shape: Any, value: object) -> None:
    """Raise `Misfit` unless the value fits. The functions in an `Annotated` are further checks, which raise it too."""
    _check_for(shape)(value)


@cache
def _check_for(shape: Any) -> _Check:
    if isinstance(shape, TypeAliasType):
        return _check_for(shape.__value__)
    if is_typeddict(shape):
        return _for_fields(shape)
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is Required:
        return _check_for(arguments[0])
    if origin is Annotated:
        return _all_of([_check_for(arguments[0]), *arguments[1:]])
    if origin is Literal:
        return _for_words(arguments)
    if origin is list:
        return _for_list(_check_for(arguments[0]))
    if origin is dict:
        return _for_mapping(_check_for(arguments[1]), has_text_keys=arguments[0] is str)
    if shape in (Any, object):
        return lambda value: None
    return _for_scalar(arguments if origin is UnionType else (shape,))


def _for_fields(shape: Any) -> _Check:
    required = sorted(shape.__required_keys__)
    checks: dict[object, _Check] = {}

    def check_fields(value: object) -> None:
        if not isinstance(value, dict):
            raise Misfit("must be a mapping of fields")
        if not checks:  # only now, since a shape may hold itself
            checks.update({key: _check_for(hint) for key, hint in get_type_hints(shape, include_extras=True).items()})
        for key in required:
            if key not in value:
                raise Misfit("is missing", key)
        try:
            for key, inner in value.items():
                if key in checks:
                    checks[key](inner)
        except Misfit as misfit:
            misfit.keys.insert(0, key)
            raise

    return check_fields


def _for_list(check_entry: _Check) -> _Check:
    def check_list(value: object) -> None:
        if not isinstance(value, list):
            raise Misfit("must be a list")
        _check_each(enumerate(value), check_entry)

    return check_list


def _for_mapping(check_entry: _Check, *, has_text_keys: bool) -> _Check:
    def check_mapping(value: object) -> None:
        if not isinstance(value, dict):
            raise Misfit("must be a mapping of keys and values")
        for key in value if has_text_keys else ():
            if not isinstance(key, str):
                raise Misfit("has a key that is not text. Put that key in quotes")
        _check_each(value.items(), check_entry)

    return check_mapping


def _check_each(entries: Iterable[tuple[object, object]], check_entry: _Check) -> None:
    for key, inner in entries:
        try:
            check_entry(inner)
        except Misfit as misfit:
            misfit.keys.insert(0, key)
            raise


def _for_words(words: tuple[str, ...]) -> _Check:
    def check_word(value: object) -> None:
        if value not in words:
            raise Misfit(f"must be {either(list(filter(None, words)))}")

    return check_word


def _for_scalar(types: tuple[type, ...]) -> _Check:
    allowed = {*types, int} if float in types else set(types)
    wanted = either([_IN_WORDS[one] for one in types])

    def check_scalar(value: object) -> None:
        if type(value) in allowed:
            return
        if isinstance(value, str):
            raise Misfit(f"must be {wanted}, without quotes")
        needs_quotes = types == (str,) and not isinstance(value, dict | list)
        raise Misfit(f"must be {wanted}. Put it in quotes" if needs_quotes else f"must be {wanted}")

    return check_scalar


def _all_of(checks: list[_Check]) -> _Check:
    def check_all(value: object) -> None:
        for one in checks:
            one(value)

    return check_all
