"""Loads the objects that an experiment brings along, and finds what stands in the way of creating them."""

from collections.abc import Sequence
from pathlib import Path

from chaoskube_faults._faults.lifecycle.plan import Objection
from chaoskube_faults._faults.proxy_pods import pod_settings
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.folders import EXPERIMENTS
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import Json, Query, kube, objects, record, tolerating
from chaoskube_faults._kube.discovery import find_kind
from chaoskube_faults._kube.model import workload_of
from chaoskube_faults._sources import read_manifests

from . import guards
from .context import Context

CANARY_LABELS = {"app": "chaoskube-canary"}


def load_manifests(names: Sequence[str], folders: Sequence[Path], configuration: Values) -> list[Json]:
    """Read the manifests. Each is looked for in `folders`, the working folder, then among the shipped experiments."""
    found = []
    for name in names:
        places = [folder / Path(name).expanduser() for folder in (*folders, Path.cwd(), EXPERIMENTS)]
        if not (path := next((place for place in places if place.exists()), None)):
            raise Refused(
                f"The manifests {name} are neither beside the experiment file nor in {Path.cwd()}. Correct the path "
                "in the experiment's `manifests`."
            )
        found += [_filled(item, configuration, path) for item in read_manifests(path)]
    return found


def _filled(item: Json, configuration: Values, path: Path) -> Json:
    """Fill in the configuration's values. Only `${name}` is replaced, so a script's `$name` and `$$` stay."""

    def fill(value: object) -> object:
        if isinstance(value, dict):
            return {key: fill(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [fill(inner) for inner in value]
        if not isinstance(value, str):
            return value
        for key in configuration:
            if value == f"${{{key}}}":
                return configuration[key]
            value = value.replace(f"${{{key}}}", str(configuration[key]))
        return value

    filled: Json = {key: fill(value) for key, value in item.items()}
    if "${" in (names := f"{filled['metadata'].get('namespace', '')}/{objects.name_of(filled)}"):
        raise Refused(
            f"The manifest {path} names an object {names}, with a variable that is not set. Add the variable to the "
            "experiment's `configuration`."
        )
    return filled


def objections_to(ctx: Context, manifests: list[Json], ns: str) -> list[Objection]:
    """Return the guards' objections. An object that exists is refused, since cleanup would destroy the user's."""
    made = {objects.name_of(item) for item in manifests if item["kind"] == "Namespace"}
    namespaces = set()
    for manifest in manifests:
        served = find_kind(ctx.api, manifest)
        where = manifest["metadata"].get("namespace", ns) if served.namespaced else None
        namespaces |= {where} if where else set()
        existing = ctx.api.find(served.resource.at(where, objects.name_of(manifest)))
        if existing := existing or _old_claim(ctx, manifest, where):
            raise Refused(
                f"{objects.title_of(existing)} exists already{f' in {where}' if where else ''}, so the experiment "
                "cannot create it from its `manifests`. Delete the object, or run against what exists and leave the "
                "manifests out, with: --var manifests="
            )
    return [objection for name in sorted(namespaces - made) for objection in guards.of_place(ctx, name)]


def _old_claim(ctx: Context, manifest: Json, ns: str | None) -> Json | None:
    """Return a claim that the workload would adopt, since it bears the name of one of its own."""
    templates = workload.claim_templates if (workload := workload_of(manifest)) else []
    stems = {f"{objects.name_of(template)}-{objects.name_of(manifest)}" for template in templates}
    claims = Query(kube.CLAIMS, ns).list(ctx.api) if stems else ()
    return next((claim for claim in claims if objects.name_of(claim).rpartition("-")[0] in stems), None)


def canary_pod(ctx: Context, ns: str, name: str, container: Json, **spec: object) -> Json:
    """Build a pod that passes the `restricted` Pod Security level, and that no Service of the user's selects."""
    user = record.USUAL_USER
    with tolerating(403):
        user = pod_settings.user_in(ctx.namespace(ns))
    resources = pod_settings.small_resources(ctx.settings)
    container = {
        "name": "canary",
        "securityContext": pod_settings.locked_down(user),
        "resources": resources,
        **container,
    }
    fixed = {"containers": [container], "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": pod_settings.outside_meshes({"name": name, "labels": CANARY_LABELS}),
        "spec": fixed | spec,
    }
