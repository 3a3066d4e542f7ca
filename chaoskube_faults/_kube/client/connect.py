"""Connects to the cluster that kubectl would use, and takes chaostoolkit-kubernetes' activities to the same one."""

import json
import os
import re
import ssl
import sys
import threading
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import urllib3

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import log
from chaoskube_shared.kube import ApiError, Reply

from .choosing import context_by_flag
from .cluster_config import ClusterConfig, load_cluster_config, original_factory
from .login import Credential
from .pooled import PooledApi

OLDEST_MINOR = 30
_CONNECTIONS = 1024  # each watch and each proxy's log holds one


class Cluster(PooledApi):
    version = ""

    def __init__(self, config: ClusterConfig) -> None:
        super().__init__(config.configuration.host, config.pool(None), config.impersonation.http_headers())
        self._pool.connection_pool_kw["maxsize"] = _CONNECTIONS
        self.context, self.name = config.context, config.cluster_name
        self.impersonated_user = config.impersonation.user
        self._config = config
        self._pem: bytes | None = None
        self._changing = threading.Lock()

    def __str__(self) -> str:
        return f"{self.context} ({self.address})" if self.context else self.address

    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
        login = self._config.login
        reply = super().send(method, target, body, headers | self._present(credential := login.current()), timeout)
        if reply.status == 401 and login.renew(credential):  # nothing was done, so a write may go again too
            reply.close()
            reply = super().send(method, target, body, headers | self._present(login.current()), timeout)
            if reply.status == 401:
                login.back_off()
        return reply

    def _present(self, credential: Credential) -> dict[str, str]:
        with self._changing:
            if credential.pem != self._pem:
                try:  # with another context, urllib3 makes new connections
                    self._pool.connection_pool_kw["ssl_context"] = self._config.tls(credential.pem)
                except ssl.SSLError:
                    raise ApiError(
                        0,
                        f"The client certificate for {self} and its key cannot be used. Check them in the kubeconfig.",
                    ) from None
                self._pem = credential.pem
        return {"Authorization": credential.header} if credential.header else {}


def connect(secrets: Mapping[str, Any] | None = None) -> Cluster:
    cluster = _connect(_config(_cache_key(secrets)))
    configure_chaosk8s()
    return cluster


@cache
def configure_chaosk8s() -> None:
    """Replace chaostoolkit-kubernetes' client factory, for which it has no hook.

    Its own takes a KUBECONFIG list for one path and then targets localhost, and it ignores impersonation.
    """
    original = original_factory()

    def create_k8s_api_client(secrets: Mapping[str, Any] | None = None) -> Any:
        from .api_client import ConfiguredApiClient  # slow to import

        return ConfiguredApiClient(_config(_cache_key(secrets)))

    for module in list(sys.modules.values()):  # each has imported it by name
        if getattr(module, "__dict__", {}).get("create_k8s_api_client") is original:
            vars(module)["create_k8s_api_client"] = create_k8s_api_client


def check_version(version: str) -> None:
    match = re.match(r"v(\d+)\.(\d+)", version)
    if match and (int(match[1]), int(match[2])) < (1, OLDEST_MINOR):
        raise Refused(
            f"This cluster runs Kubernetes {version}. chaoskube-faults needs 1.{OLDEST_MINOR} or later, "
            "for webhook match conditions and the preStop sleep action."
        )


def _cache_key(secrets: Mapping[str, Any] | None) -> str:
    environment = {key: value for key, value in os.environ.items() if key.startswith("KUBE")}
    given = {key: value for key, value in (secrets or {}).items() if key.startswith("KUBERNETES_")}
    return json.dumps([environment | given, context_by_flag()], sort_keys=True)


@cache
def _config(cache_key: str) -> ClusterConfig:
    settings, flag = json.loads(cache_key)
    named = settings.get("KUBERNETES_CONTEXT")
    config = load_cluster_config(settings, flag or named)
    address = config.configuration.host
    if flag and named not in (None, "", flag):
        log.warning("The experiment's secrets name the context %s, but --context %s is used instead.", named, flag)
    if config.context and settings.get("KUBERNETES_HOST", address) != address:
        log.warning(
            "A kubeconfig exists, so KUBERNETES_HOST is ignored and the cluster is %s (%s).", config.context, address
        )
    if not (config.configuration.verify_ssl and address.startswith("https://")):
        log.warning("TLS is not verified for %s, so anyone on the path can pose as the cluster.", address)
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
    return config


@cache
def _connect(config: ClusterConfig) -> Cluster:
    cluster = Cluster(config)
    cluster.version = cluster.get("/version", timeout=10)["gitVersion"]
    check_version(cluster.version)
    return cluster
