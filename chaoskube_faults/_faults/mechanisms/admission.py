"""Points webhook configurations at the admission proxy, and confirms that the API server calls it."""

import base64
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.guards import NAME_LABEL
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism, ProxyLocation
from chaoskube_faults._faults.proxy_pods.proxy_objects import WITHOUT_PODS
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector, Term
from chaoskube_faults._kube import ApiError, Json, Query, Resource, View, kube, objects, tolerating
from chaoskube_faults._kube.permissions import Needs, needs
from chaoskube_shared.admission import Behaviour
from chaoskube_shared.lines import EndReason
from chaoskube_shared.redirection import RedirectedWebhook
from chaoskube_shared.undo import Delete, RestoreWebhooks, UndoStep

TO_ADMIT = needs("proxy", "create get delete", kube.SECRETS, kube.SERVICES)
TO_MUTATE = TO_ADMIT | needs("cluster", "create patch delete", kube.MUTATING)
_CONFIRM_LABEL = "chaoskube-faults/confirm"
_CONFIRM_SECONDS = 30
_NOT_OURS = "!has(request.name) || !request.name.startsWith('chaoskube-faults-')"


def host_of(location: ProxyLocation, *, expired: bool = False, down: bool = False) -> str:
    if down:
        return f"{location.name}{WITHOUT_PODS}.{location.namespace}.svc"
    service = f"{location.name}-expired" if expired else location.name
    return f"{service}.{location.namespace}.svc"


def rule(resource: Resource, *operations: str) -> Json:
    return {
        "apiGroups": [resource.group],
        "apiVersions": ["*"],
        "resources": [resource.plural],
        "operations": list(operations),
    }


class AdmissionProxy(Mechanism):
    def __init__(
        self,
        location: ProxyLocation,
        behaviour: Behaviour,
        resource: Resource = kube.MUTATING,
        *,
        grants: Needs = frozenset(),
        target_ns: str | None = None,
        then_undo: Sequence[UndoStep] = (),
    ) -> None:
        """Describe the proxy. The steps in `then_undo` take back what outlasts the webhooks."""
        from chaoskube_faults._kube.certificates import Credentials  # slow to import, and only these faults need it

        # A proxy that writes what a call tells it to must not obey any pod that can reach it.
        self._path_prefix = f"/{secrets.token_hex(16)}" if grants else ""
        super().__init__("admission", location, replace(behaviour, path_prefix=self._path_prefix))
        self.grants = grants | needs("cluster", "delete", resource, name=location.name)
        self.target_ns = target_ns
        self.creates = [f"{resource.kind} {location.name}"]
        self._resource = resource
        self._then_undo = then_undo
        self._authority = Credentials.authority("chaoskube-faults")
        self._webhooks: list[Json] = []
        self._view: View | None = None
        self._redirection: RestoreWebhooks | None = None
        self._sentinels = {stage: self._sentinel(stage) for stage in ("reachable", "in-force")}

    def add_webhook(
        self,
        word: str,
        rules: list[Json],
        namespaces: LabelSelector,
        labels: LabelSelector = EVERYTHING,
        *,
        expired: bool = False,
        down: bool = False,
        **fields: Any,
    ) -> None:
        """Add a webhook to the fault's own configuration. With `down`, it calls a Service that has no pods."""
        client_config = self._client_config(f"{self._path_prefix}/{word}", expired=expired, down=down)
        webhook = _webhook(word, client_config, rules, namespaces, labels)
        conditions = [*webhook["matchConditions"], *fields.pop("matchConditions", ())]
        self._webhooks.append(webhook | fields | {"matchConditions": conditions})

    def redirect(self, configuration: Json, webhooks: list[Json]) -> RestoreWebhooks:
        """Have installed webhooks call the proxy instead. A call's path ends in its webhook's number."""
        # The proxy's successor must be admitted while the proxy is dead.
        (exclusion,) = LabelSelector.parse(f"{NAME_LABEL}!={self.location.namespace}").to_api()["matchExpressions"]
        redirections = {
            hook["name"]: RedirectedWebhook(
                original=hook["clientConfig"],
                ours=self._client_config(f"/forward/{number}"),
                exclusion=None if exclusion in hook["namespaceSelector"].get("matchExpressions", ()) else exclusion,
            )
            for number, hook in enumerate(webhooks)
        }
        return self._redirect(configuration, redirections)

    def confine(self, configuration: Json, webhooks: list[Json], namespaces: Term) -> RestoreWebhooks:
        """Have the API server call installed webhooks for these namespaces only."""
        (term,) = LabelSelector((namespaces,)).to_api()["matchExpressions"]
        redirections = {
            hook["name"]: RedirectedWebhook(original=hook["clientConfig"], ours=hook["clientConfig"], exclusion=term)
            for hook in webhooks
            if term not in hook["namespaceSelector"].get("matchExpressions", ())
        }
        return self._redirect(configuration, redirections)

    def _redirect(self, configuration: Json, redirections: dict[str, RedirectedWebhook]) -> RestoreWebhooks:
        name = objects.name_of(configuration)
        managed_fields = configuration["metadata"].get("managedFields", [])
        self.grants |= needs("cluster", "get list watch patch", self._resource, name=name)
        self._redirection = RestoreWebhooks(
            path=self._resource.at(name=name), managed_fields=managed_fields, webhooks=redirections
        )
        return self._redirection

    def engage(self, installation: Installation) -> None:
        # First alone: a fail-closed webhook must not go in before the API server is known to reach the proxy.
        installation.create(self._resource, {"webhooks": [self._sentinels["reachable"]]})
        self._confirm(installation, "reachable")
        if self._redirection:
            try:
                self._redirection.apply(installation.api)
            except (ValueError, ApiError) as error:
                raise FaultError(f"Cannot redirect {self._redirection.path.rpartition('/')[2]}: {error}") from error
        webhooks = [self._sentinels["in-force"], *self._webhooks]
        installation.api.patch(self._resource.at(name=self.location.name), {"webhooks": webhooks})
        self._confirm(installation, "in-force")
        self._watch_configuration(installation)

    def close(self) -> None:
        if self._view:
            self._view.close()

    def _watch_configuration(self, installation: Installation) -> None:
        """End the fault if someone deletes its webhook configuration, which is the first remedy that anyone tries."""

        def notice(configuration: Json, gone: bool) -> None:
            if gone:
                installation.end_unless_ending(
                    EndReason(f"someone deleted {objects.title_of(configuration)}", "revert")
                )

        with tolerating(403):  # an older role may not
            self._view = View(
                installation.api, Query.named(self._resource, self.location.name), listener=notice
            ).__enter__()

    def undo_steps(self) -> list[UndoStep]:
        first = [self._redirection] if self._redirection else []
        return [*first, Delete(path=self._resource.at(name=self.location.name)), *self._then_undo]

    def _client_config(self, path: str, *, expired: bool = False, down: bool = False) -> Json:
        host = host_of(self.location, expired=expired, down=down)
        service = host.partition(".")[0]
        if service not in self.certificates:
            self.certificates[service] = self._authority.issue(host, expired=expired).pem
        return {
            "service": {"namespace": self.location.namespace, "name": service, "path": path, "port": 443},
            "caBundle": base64.b64encode(self._authority.certificate_pem.encode()).decode(),
        }

    def _sentinel(self, stage: str) -> Json:
        """Build a webhook that confirms a stage.

        The API server loads in order, so a call shows that all before is loaded.
        """
        webhook = _webhook(
            "confirm",
            self._client_config(f"/confirm/{stage}"),
            [rule(kube.CONFIG_MAPS, "CREATE")],
            LabelSelector.parse({NAME_LABEL: self.location.namespace}),
            LabelSelector.parse({_CONFIRM_LABEL: self.location.name}),
        )
        return webhook | {"failurePolicy": "Fail"}

    def _confirm(self, installation: Installation, stage: str) -> None:
        metadata = {
            "name": "confirm",
            "namespace": self.location.namespace,
            "labels": {_CONFIRM_LABEL: self.location.name},
        }
        deadline, answer = time.monotonic() + _CONFIRM_SECONDS, "it does not call the webhook"
        while time.monotonic() < deadline:
            installation.check()
            try:
                installation.api.create(kube.CONFIG_MAPS, {"metadata": metadata}, dryRun="All")
            except ApiError as error:
                if f"reached /confirm/{stage}" in (answer := str(error)):
                    return
            time.sleep(0.02)  # what the API server has loaded cannot be watched
        raise FaultError(
            "The fault did not begin, because the API server does not reach the fault's webhook pod on port 10250. A "
            f"firewall or a NetworkPolicy may block that port. The test call showed: {answer}"
        )


def _webhook(
    name: str, client_config: Json, rules: list[Json], namespaces: LabelSelector, labels: LabelSelector
) -> Json:
    return {
        "name": f"{name}.chaoskube-faults.invalid",
        "clientConfig": client_config,
        "rules": rules,
        "namespaceSelector": namespaces.to_api(),
        "objectSelector": labels.to_api(),
        "matchConditions": [{"name": "not-the-faults-own-objects", "expression": _NOT_OURS}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 5,
    }
