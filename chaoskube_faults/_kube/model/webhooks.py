"""Admission webhooks, and which requests the API server sends them."""

from functools import cached_property

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import Identity, KubeObject

DEADLINE = 34  # the API server gives up on a request after this many seconds


def takes_in(rule: Json, group: str, resource: str) -> bool:
    """Tell whether a webhook's rule names a resource, which may have a `/subresource`."""
    name, _, subresource = resource.partition("/")
    patterns = [pattern.partition("/") for pattern in rule["resources"]]
    named = any(first in ("*", name) and second in ("*", subresource) for first, _, second in patterns)
    return named and bool({"*", group} & set(rule["apiGroups"]))


class WebhookConfiguration(KubeObject):
    @property
    def is_mutating(self) -> bool:
        return self.kind == kube.MUTATING.kind

    @cached_property
    def webhooks(self) -> list["Webhook"]:
        return [Webhook(found, self) for found in self.raw.get("webhooks", ())]


class MutatingConfiguration(WebhookConfiguration):
    resource = kube.MUTATING


class ValidatingConfiguration(WebhookConfiguration):
    resource = kube.VALIDATING


class Webhook:
    def __init__(self, raw: Json, configuration: WebhookConfiguration) -> None:
        self.raw = raw
        self.configuration = configuration
        self.name: str = raw["name"]
        self.fails_closed: bool = raw.get("failurePolicy", "Fail") == "Fail"
        self.timeout: int = raw.get("timeoutSeconds", 10)
        self.namespace_selector = LabelSelector.from_api(raw.get("namespaceSelector"))
        self.object_selector = LabelSelector.from_api(raw.get("objectSelector"))
        self._is_called_for: dict[tuple[str, str, str], bool] = {}

    @property
    def service(self) -> Identity | None:
        """The Service that answers it, or None if it has a URL."""
        reference = self.raw["clientConfig"].get("service")
        return Identity(reference["namespace"], kube.SERVICES.kind, reference["name"]) if reference else None

    @cached_property
    def is_for_new_pods(self) -> bool:
        return self.is_called_for("CREATE", "", "pods")

    def is_called_for(self, operation: str, group: str, resource: str) -> bool:
        """Tell whether its rules take in a request about an object in a namespace."""
        if (request := (operation, group, resource)) not in self._is_called_for:
            self._is_called_for[request] = any(
                {"*", operation} & set(rule["operations"]) and takes_in(rule, group, resource)
                for rule in self.raw.get("rules", ())
                if rule.get("scope") != "Cluster"
            )
        return self._is_called_for[request]

    @property
    def resources(self) -> list[str]:
        """What its rules take in, in words."""

        def in_words(resource: str, groups: list[str]) -> str:
            if not resource.startswith("*"):
                return resource
            return "all objects" if "*" in groups else f"all objects of {' and '.join(one or 'v1' for one in groups)}"

        return [in_words(one, rule["apiGroups"]) for rule in self.raw.get("rules", ()) for one in rule["resources"]]

    def selects(self, namespace_labels: dict[str, str], labels: dict[str, str]) -> bool:
        """Apply its selectors. Its `matchConditions` cannot be judged here, and are taken to match."""
        return self.namespace_selector.matches(namespace_labels) and self.object_selector.matches(labels)

    def field(self, name: str) -> str:
        return f"webhooks[{self.name}].{name} of {self.configuration.title}"
