"""Passes on the errors of helm and kustomize with their cause, and without the values that they quote."""

import base64
import json
import re
from collections.abc import Iterable, Iterator

_HIDDEN = "***"
_SECRET_KEY = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_SHORTEST = 4  # of an ordinary value that is worth hiding: shorter ones would hide line numbers and small words
_LONG = 8
_TEMPLATE_PATH = r"((?<![\w./-])[\w./-]+/templates/[\w./-]+\.(?:ya?ml|tpl|txt|json))"
_GO_STRING = r'"(?:[^"\\]|\\.)*"'
_QUOTED = re.compile(rf"{_GO_STRING}|(?<!\w)'[^'\n]*'|`[^`]*`")
# YAML's errors quote a scalar that starts with *, or that does not fit its tag.
_YAML_SCALAR = re.compile(
    r"(?<=anchor )'[^\n]*'|(?<=!!str )`[^`]*`|(?<=invalid map key: ).*|(?<=invalid character )'.+?'"
)


def of_helm(stderr: str, values: Iterable[object], templates: str) -> str:
    """Hide every value, since any may hold a password, unless the chart's `templates` spell it out themselves."""
    message = stderr.split("Error: ", 1)[-1].partition("Use --debug")[0].strip()
    message = re.sub(rf"(tpl function execution for|cannot parse template) {_GO_STRING}", rf"\1 {_HIDDEN}", message)
    texts = list(_texts_in(list(values), is_secret=False))
    private = {
        spelling
        for text, is_secret in texts
        for spelling in _spellings(text)
        if spelling in message and (is_secret or (len(spelling) >= _SHORTEST and spelling not in templates))
    }
    # A short one counts only as a whole word. A template's path comes first, so that it stays whole.
    patterns = [
        re.escape(spelling) if len(spelling) >= _LONG else rf"(?<!\w){re.escape(spelling)}(?!\w)"
        for spelling in sorted(filter(None, private), key=len, reverse=True)
    ]
    message = re.sub("|".join([_TEMPLATE_PATH, *patterns]), lambda found: found[1] or _HIDDEN, message)

    def unless_from_a_value(quoted: re.Match[str]) -> str:
        inner = quoted[0][1:-1]
        return _HIDDEN if inner not in templates and any(inner in text for text, _ in texts) else quoted[0]

    return " ".join(_YAML_SCALAR.sub(_HIDDEN, _QUOTED.sub(unless_from_a_value, message)).split())


def of_kustomize(stderr: str) -> str:
    """Hide the patches, literals and objects that kustomize quotes, in backticks, brackets or braces."""
    message = re.sub(r"(?s)with config: `.*`: ", "with its settings: ", stderr.split("Error: ", 1)[-1])
    first, *others = _YAML_SCALAR.sub(_HIDDEN, message).split("\n")
    first = re.sub(r"\.?\[no(Grp|Ns|Ver)\]", "", first).replace("map[string]interface {}(nil): ", "")
    first = re.sub(r"(?<=invalid utf8 bytes).*|(?<=literal source).*", "", first)
    first = re.sub(r"[\[{`].*[\]}`]|[\[{`].*", _HIDDEN, first)
    repeated_keys = [
        line.strip() for line in others if re.fullmatch(r'\s*line \d+: mapping key "[\w./-]+" [\w ]+', line)
    ]
    return " ".join([first, *repeated_keys[:1]])


def _texts_in(value: object, *, is_secret: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _texts_in(inner, is_secret=is_secret or bool(_SECRET_KEY.search(str(key))))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, is_secret=is_secret)
    elif value and value is not True:
        yield str(value), is_secret


def _spellings(text: str) -> Iterator[str]:
    """Yield a value and its lines, as they are and as templates quote or encode them."""
    yield base64.b64encode(text.encode(errors="replace")).decode()
    for part in {text, *map(str.strip, text.splitlines())}:
        quoted = json.dumps(part, ensure_ascii=False)[1:-1]
        in_json = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", quoted)
        yield from (part, quoted, in_json, part.replace("'", "''"), quoted.replace('\\"', '"').replace("'", "\\'"))
