"""Finds the cluster and the credentials that chaostoolkit-kubernetes would use."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import urllib3

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT

from . import log
from .pooled import PooledApi

OLDEST_MINOR = 30
_CONNECTIONS = 1024  # each watch and each proxy's log holds one


class Cluster(PooledApi):
    context: str | None = None
    name: str | None = None
    version = ""

    def __str__(self) -> str:
        return f"{self.context} ({self.address})" if self.context else self.address


def connect(secrets: Mapping[str, Any] | None = None) -> Cluster:
    environment = {key: value for key, value in os.environ.items() if key.startswith("KUBE")}
    given = {key: value for key, value in (secrets or {}).items() if key.startswith("KUBERNETES_")}
    return _connect(json.dumps([environment, given], sort_keys=True))


def _sendable(header: str) -> str:
    """A token that was pasted from a file often ends in a newline."""
    OUTPUT.learn({"header": header.partition(" ")[2] or header})
    if not re.fullmatch(r"[ -~]+", header := header.strip()):
        raise Refused("The cluster's token holds a line break or a character outside ASCII. Copy it again.")
    return header


def check_version(version: str) -> None:
    match = re.match(r"v(\d+)\.(\d+)", version)
    if match and (int(match[1]), int(match[2])) < (1, OLDEST_MINOR):
        raise Refused(
            f"This cluster runs Kubernetes {version}. chaoskube-faults needs 1.{OLDEST_MINOR} or later, "
            "for webhook match conditions and the preStop sleep action."
        )


@cache
def _connect(inputs: str) -> Cluster:
    # Slow to import, and they read KUBECONFIG as they load.
    import chaosk8s
    from kubernetes import config

    environment, secrets = json.loads(inputs)
    settings = environment | secrets
    from_file = chaosk8s.has_local_config_file()
    if not (from_file or os.environ.get("CHAOSTOOLKIT_IN_POD") == "true" or "KUBERNETES_HOST" in settings):
        raise Refused(
            f"No cluster is configured: {chaosk8s.get_config_path()} is not a file. Set KUBECONFIG to one file, "
            "give KUBERNETES_HOST in the experiment's secrets, or use `chaoskube-faults run --sandbox`."
        )
    try:
        client = chaosk8s.create_k8s_api_client(secrets)
    except Exception as error:  # its messages can quote the kubeconfig, so only the harmless kind is shown
        cause = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
        raise Refused(f"Cannot use the cluster configuration in {chaosk8s.get_config_path()}: {cause}") from None

    def credentials() -> dict[str, str]:
        tokens = client.configuration.auth_settings().values()  # refreshes a token that expires
        return {
            token["key"]: _sendable(token["value"]) for token in tokens if token["in"] == "header" and token["value"]
        }

    pool = client.rest_client.pool_manager
    pool.connection_pool_kw["maxsize"] = _CONNECTIONS
    cluster = Cluster(client.configuration.host, pool, credentials)
    if from_file:
        contexts, current = config.list_kube_config_contexts()
        cluster.context = settings.get("KUBERNETES_CONTEXT") or current["name"]
        cluster.name = next(entry["context"]["cluster"] for entry in contexts if entry["name"] == cluster.context)
        if settings.get("KUBERNETES_HOST", cluster.address) != cluster.address:
            log.warning("A kubeconfig exists, so KUBERNETES_HOST is ignored and the cluster is %s.", cluster)
    if not (client.configuration.verify_ssl and cluster.address.startswith("https://")):
        log.warning("TLS is not verified for %s, so anyone on the path can pose as the cluster.", cluster.address)
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
    cluster.version = cluster.get("/version", timeout=10)["gitVersion"]
    check_version(cluster.version)
    return cluster
