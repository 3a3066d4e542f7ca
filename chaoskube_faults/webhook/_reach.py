"""Which installed webhooks a workload's new pods meet, by the API server's rules. All of it is pure."""

from typing import NamedTuple

from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.workloads import template_of

from ._rules import takes_in

_NO = ("false", "disabled", "no", "off", "never")
_EVERY_NAMESPACE_HAS = "kubernetes.io/metadata.name"


class Met(NamedTuple):
    configuration: Json
    hook: Json

    @property
    def is_mutating(self) -> bool:
        return bool(self.configuration["kind"] == kube.MUTATING.kind)

    @property
    def fails_closed(self) -> bool:
        return bool(self.hook.get("failurePolicy", "Fail") == "Fail")

    @property
    def timeout(self) -> int:
        return int(self.hook.get("timeoutSeconds", 10))

    def field(self, name: str) -> str:
        return f"webhooks[{self.hook['name']}].{name} of {objects.title_of(self.configuration)}"


def is_for_new_pods(hook: Json) -> bool:
    return any(
        takes_in(rule, "", "pods") and {"*", "CREATE"} & set(rule["operations"]) and rule.get("scope") != "Cluster"
        for rule in hook.get("rules", ())
    )


def met_by(subject: Subject) -> list[Met]:
    """In the order of their calls. `matchConditions` cannot be judged here, and are taken to match."""
    return [
        Met(configuration, hook)
        for configuration in sorted(subject.webhooks, key=objects.title_of)
        for hook in configuration.get("webhooks", ())
        if is_for_new_pods(hook)
        and LabelSelector.from_api(hook.get("namespaceSelector")).matches(subject.namespace_labels)
        and LabelSelector.from_api(hook.get("objectSelector")).matches(subject.labels)
    ]


def is_served_by(subject: Subject, met: Met) -> bool:
    wanted = met.hook["clientConfig"].get("service", {})
    names = map(objects.name_of, subject.services + subject.shared_services)
    return wanted.get("namespace") == subject.ns and wanted.get("name") in names


def injects_into(subject: Subject, met: Met) -> bool:
    """No manifest says what a webhook changes. One that picks pods by a label, or that they ask for, is taken to."""
    selectors = (LabelSelector.from_api(met.hook.get(key)) for key in ("namespaceSelector", "objectSelector"))
    picks = [term for selector in selectors for term in selector.terms if term.operator in ("In", "Exists")]
    asked = subject.labels | objects.annotations_of(template_of(subject.written))
    is_asked = any("inject" in key and str(value).lower() not in _NO for key, value in asked.items())
    return met.is_mutating and (is_asked or any(term.key != _EVERY_NAMESPACE_HAS for term in picks))


def seconds_hung(configuration: Json, everything: list[Met]) -> int:
    """How long a create waits while all webhooks of one configuration hang."""
    own = [met for met in everything if met.configuration is configuration]
    if not own[0].is_mutating:
        return max(met.timeout for met in own)
    # One that asks for it is called again once a later webhook has changed the pod.
    is_followed = any(met.is_mutating for met in everything[everything.index(own[-1]) + 1 :])
    return sum(
        met.timeout * (2 if is_followed and met.hook.get("reinvocationPolicy") == "IfNeeded" else 1) for met in own
    )
