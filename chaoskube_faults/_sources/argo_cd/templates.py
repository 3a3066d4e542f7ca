"""Fills in an ApplicationSet's template. Go templates are left to helm, which has the same functions."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import files
from chaoskube_faults._sources.helm import rendering, values
from chaoskube_faults._sources.manifest import ChartRelease, Json
from chaoskube_faults._sources.workspace import Workspace

_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_OWN_FUNCTION = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w.$])(normalize|slugify)\b')
_CHART = """
{{- define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}
{{- define "slugify" }}{{ regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trunc 50 | trimAll "-" }}{{ end }}
{{- $filled := list }}
{{- range $parameters := .Values.parameters }}
  {{- range $number := until (int $.Values.count) }}
    {{- $filled = append $filled (include (print "text-" $number) $parameters) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: filled}
data: {texts: {{ toJson $filled | toJson }}}
"""


def fill(template: Any, parameters: list[Json], workspace: Workspace, *, is_go: bool) -> list[Any]:
    """Return the template once for each set of parameters, with each key and text in it filled in."""
    texts = sorted({text for text in _texts_in(template) if "{{" in text})
    if is_go and texts and parameters:
        filled = iter(_by_helm(texts, parameters, workspace))
    else:
        filled = (_plainly(text, dict(_flattened(one))) for one in parameters for text in texts)
    return [_mapped(template, {text: next(filled) for text in texts}.get) for _ in parameters]


def normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _plainly(text: str, parameters: dict[str, str]) -> str:
    files.check_limits("A template", text.count("{{") * max(map(len, parameters.values()), default=0), 0)
    return _ACTION.sub(lambda action: parameters.get(action[1].strip(), action[0]), text)


def _by_helm(texts: list[str], parameters: list[Json], workspace: Workspace) -> list[str]:
    def with_includes(action: re.Match[str]) -> str:
        return _OWN_FUNCTION.sub(lambda found: f'include "{found[1]}"' if found[1] else found[0], action[0])

    (templates := workspace.new_folder() / "templates").mkdir()
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: template, version: 1.0.0}")
    (templates / "filled.yaml").write_text(_CHART)
    defined = (
        f'{{{{ define "text-{n}" }}}}{_ACTION.sub(with_includes, text)}{{{{ end }}}}' for n, text in enumerate(texts)
    )
    (templates / "_texts.tpl").write_bytes("\n".join(defined).encode(errors="replace"))
    given = values.inline("its parameters", {"parameters": parameters, "count": len(texts)})
    try:
        release = ChartRelease(chart=templates.parent, name="template", namespace="default", values=(given,))
        (result,) = rendering.render(release, workspace).manifests
    except Refused as error:
        cause = re.sub(r"^helm cannot render \S+|\S*templates/\S+", "", str(error))
        raise Refused(f"The ApplicationSet's template cannot be filled in: {' '.join(cause.split())}") from None
    return list(json.loads(result.content["data"]["texts"]))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts_in(inner)


def _mapped(value: Any, change: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change) for inner in value]
    return change(value, value) if isinstance(value, str) else value


def _flattened(value: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(inner, f"{prefix}{key}.")
    else:
        yield prefix[:-1], value if isinstance(value, str) else json.dumps(value, default=str)


def labels_of(parameters: Json) -> dict[str, str]:
    """Return the parameters as a generator's selector sees them."""
    return dict(_flattened(parameters))
