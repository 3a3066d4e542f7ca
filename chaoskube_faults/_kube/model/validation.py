"""Refuses a bad field, by its path, in an object that no API server has seen."""

from collections.abc import Iterator
from typing import Any

from chaoskube_faults._inputs import Refused
from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json

from . import shapes
from .application import is_modelled
from .autoscalers import AUTOSCALERS
from .facts import read_facts
from .shape_checks import Misfit, check
from .workload import kind_of

_SECRET_DATA = shapes.Texts  # the API server would quote the value
_SHAPES: dict[str, dict[str, Any]] = {
    kube.SERVICES.kind: {"spec": shapes.ServiceSpec},
    kube.BUDGETS.kind: {"spec": shapes.BudgetSpec},
    kube.NODES.kind: {"spec": shapes.NodeSpec},
    kube.QUOTAS.kind: {"spec": shapes.QuotaFields, "status": shapes.QuotaFields},
    kube.CLAIMS.kind: {"spec": shapes.ClaimSpec},
    **{kind.resource.kind: {"spec": shapes.AutoscalerSpec} for kind in AUTOSCALERS},
    **{kind.kind: {"webhooks": list[shapes.WebhookFields]} for kind in (kube.MUTATING, kube.VALIDATING)},
}


def validated(item: Json, place: str) -> Json:
    """Return the object without the empty fields that templates leave, such as `env:`, or refuse a bad field.

    The copy shares no value with another, as YAML's aliases would.
    """
    if is_clean := is_modelled(item):
        item = _without_nulls(item)
    for path, shape in _shapes_of(item):
        value = objects.field_at(item, path)
        try:
            check(shape, {} if value is None else value if is_clean else _without_nulls(value))
        except Misfit as misfit:
            field = ".".join(map(str, [*path, *misfit.keys]))
            raise Refused(f"{place}: {objects.title_of(item)} is not valid: {field} {misfit}.") from None
    if kind_of(item):
        read_facts(objects.annotations_of(item), "", f"{place}: {objects.title_of(item)}: metadata.annotations")
    return item


def _shapes_of(item: Json) -> Iterator[tuple[list[str], Any]]:
    """Yield each path to check with its shape. A path comes only once those above it have passed."""
    yield ["metadata"], shapes.Metadata
    if (item["apiVersion"], item["kind"]) == (kube.SECRETS.api_version, kube.SECRETS.kind):
        yield from (([field], _SECRET_DATA) for field in ("data", "stringData"))
    if is_modelled(item):
        yield from (([field], Json) for field in ("spec", "status"))
        own = _SHAPES.get(item["kind"], {}).items()
        yield from (([field], shape) for field, shape in own if field in item or field == "spec")
    if not (kind := kind_of(item)):
        return
    yield ["spec"], shapes.WorkloadSpec
    path, spec = list(kind.template_path), item.get("spec", {})
    yield from ((path[:depth], Json) for depth in range(2, len(path)))
    if "workloadRef" not in spec or kind.is_built_in:
        yield path, shapes.Template
    if kind.has_a_label_selector and ("selector" in spec or "workloadRef" not in spec or kind.is_built_in):
        yield ["spec", "selector"], shapes.OwnSelector
    elif kind.is_controller:
        yield ["spec", "selector"], shapes.Texts


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(inner) for inner in value if inner is not None]
    return value
