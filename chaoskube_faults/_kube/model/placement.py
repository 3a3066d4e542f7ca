"""The fields of a pod that rule nodes out for it. Preferences are left out, since the scheduler may ignore them."""

import json
from functools import cached_property

from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_shared import objects
from chaoskube_shared.kube import Json

from .base import Version
from .nodes import HOST, Node
from .pods import Pod

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_LABEL_KEYS_IN_AFFINITY = (1, 31)  # an older API server drops them
_ANY_ADDRESS = "0.0.0.0"


class PodTerm:
    """A term of pod affinity or anti-affinity, or a spread constraint: which pods count, and in which topology."""

    def __init__(self, raw: Json, field: str, ns: str) -> None:
        self.raw = raw
        self.field = field
        self.topology_key: str = raw["topologyKey"]
        self._namespaces: list[str] = raw.get("namespaces") or ([] if "namespaceSelector" in raw else [ns])

    def looks_in(self, namespace_labels: dict[str, str]) -> bool:
        if namespace_labels["kubernetes.io/metadata.name"] in self._namespaces:
            return True
        selector = self.raw.get("namespaceSelector")
        return selector is not None and LabelSelector.from_api(selector).matches(namespace_labels)

    def selector_for(self, own: dict[str, str]) -> LabelSelector | None:
        """Return the selector that it has on a pod with these labels, or None if it picks no pod."""
        if "labelSelector" not in self.raw:
            return None
        if not (self.raw.get("matchLabelKeys") or self.raw.get("mismatchLabelKeys")):
            return self._written
        keys = (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        added = (Term(key, way, (own[key],)) for name, way in keys for key in self.raw.get(name, ()) if key in own)
        return LabelSelector((*self._written.terms, *added))

    @cached_property
    def _written(self) -> LabelSelector:
        return LabelSelector.from_api(self.raw["labelSelector"])

    def picks(self, own: dict[str, str], other: dict[str, str]) -> bool:
        return (selector := self.selector_for(own)) is not None and selector.matches(other)


class Spread(PodTerm):
    @property
    def max_skew(self) -> int:
        return max(int(self.raw.get("maxSkew", 1)), 1)

    @property
    def min_domains(self) -> int:
        return int(self.raw.get("minDomains", 1))

    @property
    def honors_taints(self) -> bool:
        return self.raw.get("nodeTaintsPolicy") == "Honor"

    @property
    def honors_affinity(self) -> bool:
        return self.raw.get("nodeAffinityPolicy") != "Ignore"


class Placement:
    def __init__(self, pod: Pod, ns: str, kubernetes: Version) -> None:
        self._pod, self._ns, self._kubernetes = pod, ns, kubernetes
        self.node_name: str = pod.spec.get("nodeName", "")
        self._node_selector: dict[str, str] = pod.spec.get("nodeSelector", {})
        path = ["affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms"]
        self._node_terms: list[Json] = objects.field_at(pod.spec, path) or []

    # Which nodes it may use.

    @cached_property
    def node_rules(self) -> str:
        """A text that is the same for two pods that ask for the same nodes."""
        return json.dumps([self.node_name, self._node_selector, self._node_terms, self._pod.spec.get("tolerations")])

    @property
    def field_for_nodes(self) -> str | None:
        """The fields that choose its nodes."""
        given = {
            "nodeName": self.node_name,
            "nodeSelector": self._node_selector,
            "affinity.nodeAffinity": self._node_terms,
        }
        return " with ".join(f"{self._pod.field}.{name}" for name, value in given.items() if value) or None

    def selects(self, node: Node) -> bool:
        return (
            self.node_name in ("", node.name)
            and self._node_selector.items() <= node.topology.items()
            and (not self._node_terms or any(_is_met(term, node) for term in self._node_terms))
        )

    def tolerates(self, taint: Json) -> bool:
        if self.node_name and taint["effect"] == "NoSchedule":  # it never meets the scheduler
            return True
        return any(
            (found.get("effect") or taint["effect"]) == taint["effect"]
            and (found.get("key") or taint["key"]) == taint["key"]
            and (found.get("operator") == "Exists" or found.get("value", "") == taint.get("value", ""))
            for found in self._pod.spec.get("tolerations", ())
        )

    def values_allowed(self, key: str) -> set[str] | None:
        """Return the values that its nodes may have for a label, or None if it does not list them."""
        if key in self._node_selector:
            return {self._node_selector[key]}
        if key == HOST and self.node_name:
            return {self.node_name}
        allowed: set[str] = set()
        for term in filter(None, self._node_terms):
            named = [found for found in term.get("matchExpressions", ()) if found["key"] == key]
            named += term.get("matchFields", []) if key == HOST else []
            if not (lists := [set(found.get("values", ())) for found in named if found["operator"] == "In"]):
                return None
            allowed |= min(lists, key=len)
        return allowed if self._node_terms else None

    # Which pods it must be near, or away from.

    @cached_property
    def affinity(self) -> list[PodTerm]:
        return self._terms("podAffinity")

    @cached_property
    def anti_affinity(self) -> list[PodTerm]:
        return self._terms("podAntiAffinity")

    @cached_property
    def spreads(self) -> list[Spread]:
        written, field = self._pod.spec.get("topologySpreadConstraints", ()), "topologySpreadConstraints"
        hard = (found for found in written if found.get("whenUnsatisfiable") == "DoNotSchedule")
        return [Spread(found, f"{self._pod.field}.{field}", self._ns) for found in hard]

    @cached_property
    def host_ports(self) -> dict[tuple[int, str], set[str]]:
        """The addresses on which it takes each port and protocol of its node. Under hostNetwork every port counts."""
        sidecars = [found for found in self._pod.init_containers if found.raw.get("restartPolicy") == "Always"]
        taken: dict[tuple[int, str], set[str]] = {}
        for port in (port for container in sidecars + self._pod.containers for port in container.ports):
            if number := port["containerPort"] if self._pod.spec.get("hostNetwork") else port.get("hostPort"):
                taken.setdefault((number, port.get("protocol") or "TCP"), set()).add(port.get("hostIP") or _ANY_ADDRESS)
        return taken

    def shares_a_port_with(self, other: "Placement") -> bool:
        both = self.host_ports.keys() & other.host_ports.keys()
        addresses = ((self.host_ports[port], other.host_ports[port]) for port in both)
        return any(own & theirs or _ANY_ADDRESS in own | theirs for own, theirs in addresses)

    def _terms(self, name: str) -> list[PodTerm]:
        written = objects.field_at(self._pod.spec, ["affinity", name, _REQUIRED]) or ()
        dropped = {"matchLabelKeys": (), "mismatchLabelKeys": ()} if self._kubernetes < _LABEL_KEYS_IN_AFFINITY else {}
        return [PodTerm(found | dropped, f"{self._pod.field}.affinity.{name}", self._ns) for found in written]


def _is_met(term: Json, node: Node) -> bool:
    """Tell whether a node meets a term of node affinity. An empty term is met by none."""
    met = [_has(found, node.topology) for found in term.get("matchExpressions", ())]
    met += [_has(found, {"metadata.name": node.name}) for found in term.get("matchFields", ())]
    return bool(met) and all(met)


def _has(expression: Json, labels: dict[str, str]) -> bool:
    key, operator, values = expression["key"], expression["operator"], expression.get("values", ())
    if operator not in ("Gt", "Lt"):
        return Term(key, operator, tuple(values)).matches(labels)
    try:
        difference = int(labels[key]) - int(values[0])
    except (LookupError, ValueError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0
