"""Renders the HTML and Markdown reports. Every value is escaped for its format unless a template says otherwise."""

import html
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from chaoskube_faults._inputs.phrases import counted, listed, some_of
from chaoskube_faults._inputs.printing import printable, without_controls
from chaoskube_faults._kube import units
from chaoskube_faults._runs.result import Result

from . import charts, debriefing, users, wording

if TYPE_CHECKING:
    from jinja2 import Template

_WORST_FIRST = ("unclean", "deviated", "inconclusive", "refused", "held")


def render(name: str, whole: Mapping[str, object], package: str = __package__) -> str:
    """Fill in a template of `package`, which may include those of the runs."""
    helpers = {"charts": charts, "debriefing": debriefing, "users": users, "wording": wording}
    return _template(name, package).render(whole, worst_first=_worst_first, **helpers)


def _worst_first(results: Sequence[Result]) -> list[tuple[int, Result]]:
    """Return each with its number in the order of the runs."""
    return sorted(enumerate(results, 1), key=lambda numbered: _WORST_FIRST.index(numbered[1]["verdict"]))


@cache  # a run writes its reports several times, and compiling takes far longer than filling in
def _template(name: str, package: str) -> "Template":
    from jinja2 import (  # slow to import, and only reports need it
        ChoiceLoader,
        Environment,
        PackageLoader,
        StrictUndefined,
    )

    is_html = name.endswith(".html")
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=is_html,
        finalize=_as_html_text if is_html else _as_markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "counted": counted,
        "listed": listed,
        "some_of": some_of,
        "wrappable": _wrappable,
        "seconds": units.format_seconds,
        "moment": lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC"),
    }
    return environment.get_template(f"{name}.j2")


class _Html(str):
    """Text that is already escaped. Jinja knows it by this method."""

    def __html__(self) -> str:
        return self


def _wrappable(text: str) -> _Html:
    """Escape the text, and let a line break after each dot of a field path, which can be wider than a phone."""
    return _Html(re.sub(r"\.(?<=[a-z\]]\.)(?=[a-z])", ".<wbr>", html.escape(without_controls(text))))


def _as_html_text(value: object) -> object:
    """Remove control characters, which Jinja does not escape.

    What a macro returns is a subclass of str, and is done.
    """
    return without_controls(value) if type(value) is str else value


def _as_markdown_text(value: object) -> str:
    """Escape a value for Markdown. A joiner after `@` and `#` keeps a pull request from making mentions and links."""
    text = re.sub(r"([\\`*_\[\]<>|~&!$])", r"\\\1", " ".join(printable(value).split()))
    return re.sub(r"(?<![\w/])([@#])(?=\w)", "\\1\u2060", text)
