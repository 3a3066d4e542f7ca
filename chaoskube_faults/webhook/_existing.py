"""Finds an installed webhook, and where its calls really go."""

import base64
from typing import NamedTuple
from urllib.parse import urlsplit

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Objection
from chaoskube_faults._faults.mechanisms.admission import TO_ADMIT
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._inputs.values import ALL_NAMESPACES
from chaoskube_faults._kube import Api, Json, Query, Resource, kube, objects
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.admission import Forward

from ._rules import KINDS

TO_ADD_WEBHOOKS = TO_ADMIT | needs("cluster", "create patch delete", *KINDS.values())
TO_FAULT_INSTALLED = TO_ADD_WEBHOOKS | needs("cluster", "get list watch", *KINDS.values())
# For one that the experiment is yet to create.
_DEFAULTS = {"failurePolicy": "Fail", "timeoutSeconds": 10, "namespaceSelector": {}, "objectSelector": {}}


class Installed(NamedTuple):
    configuration: Json
    webhooks: list[Json]

    @property
    def resource(self) -> Resource:
        return next(found for found in KINDS.values() if found.kind == self.configuration["kind"])


def objections_to_reach(ctx: Context, ns: str | None) -> list[Objection]:
    """Return the guards' objections.

    A webhook selects for itself, so on a small cluster no `ns` is not cluster-wide.
    """
    return list(guards.of_namespace(ctx, ns or ALL_NAMESPACES) if ns or guards.is_large(ctx) else ())


def find_webhooks(ctx: Context, name: str, kind: str | None) -> Installed:
    """Return a configuration, and those of its webhooks that `name` means: it may name either."""
    queries = [Query(resource, keep=dict) for word, resource in KINDS.items() if kind in (None, word)]
    configurations = [found for query in queries for found in ctx.existing_and_upcoming(query) if found.get("webhooks")]
    configurations = [
        found | {"webhooks": [_DEFAULTS | hook for hook in found["webhooks"]]} for found in configurations
    ]
    matches = [(found, found["webhooks"]) for found in configurations if objects.name_of(found) == name] or [
        (found, [webhook]) for found in configurations for webhook in found["webhooks"] if webhook["name"] == name
    ]
    if not matches:
        raise Missing(
            "The cluster has no admission webhook or webhook configuration called "
            f"{name!r}{suggestion(name, map(objects.name_of, configurations))}"
        )
    if len(matches) > 1:
        both = " and ".join(objects.title_of(found) for found, _ in matches)
        raise Refused(
            f"The webhook name {name!r} is ambiguous, since it matches {both}. Set `name` to the name of one "
            "configuration, and `kind` to mutating or validating."
        )
    return Installed(*matches[0])


def target_of(api: Api, webhook: Json) -> Forward:
    config = webhook["clientConfig"]
    authorities = base64.b64decode(config.get("caBundle", "")).decode("ascii", "ignore")
    if url := config.get("url"):
        if (host := urlsplit(url).hostname or "") in ("localhost", "::1") or host.startswith("127."):
            raise Refused(
                f"The webhook {webhook['name']} cannot be delayed: it listens on the API server's own loopback "
                "address, which the pod that would forward its calls cannot reach. Add a slow webhook with "
                "inject_webhook_latency instead."
            )
        return Forward(url=url, server_name=host, authorities=authorities)
    name, ns, port = (config["service"][key] for key in ("name", "namespace", "port"))
    if not (service := api.find(kube.SERVICES.at(ns, name))):
        raise Missing(
            f"The webhook {webhook['name']} cannot be delayed, because its Service {ns}/{name} does not exist. Repair "
            "the webhook first."
        )
    # By address, so that the proxy needs no cluster DNS. Only a headless Service has none.
    address = service["spec"].get("externalName") or service["spec"]["clusterIP"].replace("None", f"{name}.{ns}.svc")
    url = f"https://{f'[{address}]' if ':' in address else address}:{port}{config['service'].get('path', '/')}"
    return Forward(url=url, server_name=f"{name}.{ns}.svc", authorities=authorities)
