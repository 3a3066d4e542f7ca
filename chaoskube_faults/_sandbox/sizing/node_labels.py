"""Chooses labels for the nodes, so that each workload finds as many nodes as the others' wishes allow."""

from collections.abc import Mapping

from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_faults._kube import Json
from chaoskube_faults._sources.manifest import Manifest, dig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DOMAINS = "chaoskube-faults/domains-"  # with a number after it, a topology key that has so many values
PREFERENCES_ONLY = "preferences-only"  # a scheduler that ranks the nodes by a pod's preferred node affinity alone
# Faults refuse nodes of the control plane.
_NEVER_SUPPLIED = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

type Labels = dict[str, str]


def choose_labels(manifests: list[Manifest], nodes: Mapping[str, Labels]) -> dict[str, Labels]:
    """Return each node's labels: those that it has, and those that the workloads ask for."""
    specs = [manifest.pod["spec"] for manifest in manifests if manifest.pod]
    wishes = list(dict.fromkeys(alternatives_of(spec) for spec in specs))
    labels = {name: dict(own) for name, own in nodes.items()}
    granted: dict[str, list[LabelSelector]] = {name: [] for name in nodes}

    def grant_one_more(alternatives: tuple[LabelSelector, ...]) -> None:
        for name in labels:
            for selector in alternatives if set(alternatives).isdisjoint(granted[name]) else ():
                wider = selector.example() | labels[name]
                if all(s.matches(wider) for s in [selector, *granted[name]]) and not wider.keys() & _NEVER_SUPPLIED:
                    labels[name] = wider
                    granted[name].append(selector)
                    return

    for _ in nodes:  # in rounds, so that each wish has one node before any has two
        for alternatives in wishes:
            grant_one_more(alternatives)
    for key in sorted({key for spec in specs for key in _topology_keys(spec)}):
        count = int(key.removeprefix(DOMAINS)) if key.startswith(DOMAINS) else None
        for number, name in enumerate(labels):
            labels[name].setdefault(key, str(number % count) if count else name)  # or each node is a zone of its own
    return labels


def alternatives_of(spec: Json, *, with_fields: bool = False) -> tuple[LabelSelector, ...]:
    """Return the selectors of which a node must match one to run the pod. A field is treated as a label."""
    fixed = tuple(Term(str(key), "In", (value,)) for key, value in dig(spec, "nodeSelector").items())
    terms = dig(spec, "affinity", "nodeAffinity", REQUIRED).get("nodeSelectorTerms") or [{}]
    lists = (
        [*term.get("matchExpressions", ()), *(term.get("matchFields", ()) if with_fields else ())] for term in terms
    )
    return tuple(LabelSelector(fixed + tuple(map(_term, expressions))) for expressions in lists)


def _term(expression: Json) -> Term:
    key, operator, values = expression["key"], expression["operator"], tuple(expression.get("values", ()))
    if operator in ("Gt", "Lt") and values and values[0].isdecimal():
        return Term(key, "In", (str(int(values[0]) + (1 if operator == "Gt" else -1)),))
    return Term(key, operator, values)


def _topology_keys(spec: Json) -> list[str]:
    affinities = (dig(spec, "affinity", kind).get(REQUIRED, ()) for kind in ("podAffinity", "podAntiAffinity"))
    terms = [*spec.get("topologySpreadConstraints", ()), *(term for terms in affinities for term in terms)]
    return [term["topologyKey"] for term in terms]
