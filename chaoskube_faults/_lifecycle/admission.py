"""What the faults on the admission proxy share: a webhook configuration that reaches it, and proof that it does."""

import base64
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from chaoskube_faults._certificates import Identity
from chaoskube_faults._cluster import ApiError, Json, Resource, kube
from chaoskube_faults._cluster.permissions import Needs, needs
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector

from . import FaultError
from .fault import Fault
from .guards import NAME_LABEL
from .plan import Plan, Site

TO_ADMIT = needs("proxy", "create get delete", kube.SECRETS, kube.SERVICES)
TO_MUTATE = TO_ADMIT | needs("cluster", "create patch delete", kube.MUTATING)
TO_GRANT = needs("target", "create get delete", kube.ROLES, kube.ROLE_BINDINGS)
_CONFIRM_LABEL = "chaoskube-faults/confirm"
_CONFIRM_SECONDS = 30


@dataclass
class Admission:
    site: Site
    resource: Resource = kube.MUTATING
    authority: Identity = field(default_factory=lambda: Identity.authority("chaoskube-faults"))

    def __post_init__(self) -> None:
        self._certificates: dict[str, str] = {}

    def host(self, *, expired: bool = False) -> str:
        return f"{self.site.name}{'-expired' * expired}.{self.site.namespace}.svc"

    def client_config(self, path: str, *, expired: bool = False) -> Json:
        host = self.host(expired=expired)
        service = host.partition(".")[0]
        if service not in self._certificates:
            self._certificates[service] = self.authority.issue(host, expired=expired).pem
        return {
            "service": {"namespace": self.site.namespace, "name": service, "path": path, "port": 443},
            "caBundle": base64.b64encode(self.authority.certificate_pem.encode()).decode(),
        }

    def webhook(
        self,
        name: str,
        rules: list[Json],
        namespaces: LabelSelector,
        labels: LabelSelector = EVERYTHING,
        *,
        expired: bool = False,
        **fields: object,
    ) -> Json:
        not_ours = "!has(request.name) || !request.name.startsWith('chaoskube-faults-')"
        return {
            "name": f"{name}.chaoskube-faults.invalid",
            "clientConfig": self.client_config(f"/{name}", expired=expired),
            "rules": rules,
            "namespaceSelector": namespaces.to_api(),
            "objectSelector": labels.to_api(),
            "matchConditions": [{"name": "not-the-faults-own-objects", "expression": not_ours}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 5,
            **fields,
        }

    def plan(
        self,
        webhooks: list[Json],
        *,
        switch: Callable[[], None] = lambda: None,
        grants: Needs = frozenset(),
        first_undo: list[Json] | None = None,
        last_undo: list[Json] | None = None,
        **fields: Any,
    ) -> Plan:
        """`switch` is any further change to webhook configurations of the same kind that puts the fault in force."""
        path = self.resource.at(name=self.site.name)
        reachable, in_force = self._sentinel("reachable"), self._sentinel("in-force")

        def engage(fault: Fault) -> None:
            # First alone: a fail-closed webhook must not go in before the API server is known to reach the proxy.
            fault.create(self.resource, {"webhooks": [reachable]})
            self._confirm(fault, "reachable")
            switch()
            fault.api.patch(path, {"webhooks": [in_force, *webhooks]})
            self._confirm(fault, "in-force")

        return Plan(
            site=self.site,
            addon="admission",
            certificates=self._certificates,
            engage=engage,
            creates=[f"{self.resource.kind} {self.site.name}"],
            grants=grants | needs("cluster", "delete", self.resource, name=self.site.name),
            undo=[*(first_undo or ()), {"op": "delete", "path": path}, *(last_undo or ())],
            **fields,
        )

    def _sentinel(self, stage: str) -> Json:
        """The API server loads configurations in order, so when it calls this it knows all that came before."""
        return self.webhook(
            "confirm",
            [rule(kube.CONFIG_MAPS, "CREATE")],
            LabelSelector.parse({NAME_LABEL: self.site.namespace}),
            LabelSelector.parse({_CONFIRM_LABEL: self.site.name}),
            clientConfig=self.client_config(f"/confirm/{stage}"),
            failurePolicy="Fail",
        )

    def _confirm(self, fault: Fault, stage: str) -> None:
        metadata = {"name": "confirm", "namespace": self.site.namespace, "labels": {_CONFIRM_LABEL: self.site.name}}
        deadline, answer = time.monotonic() + _CONFIRM_SECONDS, "it does not call the webhook"
        while time.monotonic() < deadline:
            fault.check()
            try:
                fault.api.create(kube.CONFIG_MAPS, {"metadata": metadata}, dryRun="All")
            except ApiError as error:
                if f"reached /confirm/{stage}" in (answer := str(error)):
                    return
            time.sleep(0.02)  # what the API server has loaded cannot be watched
        raise FaultError(f"The API server does not reach the proxy pod on port 10250: {answer}")


def rule(resource: Resource, *operations: str) -> Json:
    return {
        "apiGroups": [resource.group],
        "apiVersions": ["*"],
        "resources": [resource.plural],
        "operations": list(operations),
    }
