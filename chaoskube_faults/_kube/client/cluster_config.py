"""Finds one cluster's address, its certificate authority and our identity there, without sending it anything."""

import copy
import json
import os
import ssl
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from urllib3.util import create_urllib3_context

from chaoskube_faults._inputs import Refused

from . import kubeconfig
from .exec_plugin import ExecPlugin
from .impersonation import Impersonation, impersonation_of
from .login import Login, pem_of, token_file_reader

_plugins: dict[str, ExecPlugin] = {}  # activities with different secrets share a token


@dataclass(frozen=True, eq=False)
class ClusterConfig:
    configuration: Any  # the Kubernetes client's, without credentials
    login: Login
    impersonation: Impersonation = field(default_factory=Impersonation)
    context: str | None = None
    cluster_name: str | None = None

    def tls(self, pem: bytes | None) -> ssl.SSLContext:
        verifies, authority = self.configuration.verify_ssl, self.configuration.ssl_ca_cert
        context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE)
        # As in kubectl, a certificate needs no key identifiers, and the authority need not be a root.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        if authority:
            context.load_verify_locations(authority)
        elif verifies:
            context.load_default_certs()
        if pem:
            with tempfile.TemporaryDirectory() as folder:  # `ssl` reads a key only from a file
                (file := Path(folder, "client.pem")).write_bytes(pem)
                context.load_cert_chain(file, password="")
        return context

    def pool(self, pem: bytes | None) -> Any:
        from kubernetes.client.rest import RESTClientObject

        pool = RESTClientObject(self.configuration).pool_manager
        pool.connection_pool_kw.update(ssl_context=self.tls(pem), ca_certs=None)
        return pool


def load_cluster_config(settings: Mapping[str, Any], context: str | None) -> ClusterConfig:
    """Load it as kubectl would. `settings` holds the variables and secrets whose names begin with KUBE."""
    from kubernetes.config import ConfigException  # slow to import

    listed = settings.get("KUBECONFIG")
    has_another_way = os.environ.get("CHAOSTOOLKIT_IN_POD") == "true" or "KUBERNETES_HOST" in settings
    files = [] if listed == "" and has_another_way else kubeconfig.existing_files(listed)
    if not files and not has_another_way:
        raise Refused(
            f"No cluster is configured: {listed or kubeconfig.DEFAULT} names no file. Set KUBECONFIG, give "
            "--kubeconfig, give KUBERNETES_HOST in the experiment's secrets, or use `chaoskube-faults run --sandbox`."
        )
    try:
        found = _by_kubeconfig(kubeconfig.Kubeconfig.read(files), context) if files else _by_settings(settings)
        found.tls(None)
    except Refused:
        raise
    except Exception as error:  # its messages can quote the kubeconfig, so only the harmless kinds are shown
        cause = str(error) if isinstance(error, ConfigException | OSError) else type(error).__name__
        where = f" in {os.pathsep.join(map(str, files))}" if files else ""
        raise Refused(f"Cannot use the cluster configuration{where}: {cause}") from None
    return found


@cache
def original_factory() -> Callable[[Mapping[str, Any]], Any]:
    """Return chaostoolkit-kubernetes' own client factory, as it was before `connect` replaced it."""
    import chaosk8s

    factory: Callable[[Mapping[str, Any]], Any] = chaosk8s.create_k8s_api_client
    return factory


def _by_settings(settings: Mapping[str, Any]) -> ClusterConfig:
    loaded = original_factory()(settings).configuration
    files = {"client-certificate": loaded.cert_file, "client-key": loaded.key_file}
    pem = pem_of({key: file for key, file in files.items() if file})
    return ClusterConfig(_without_credentials(loaded), Login(_header_in(loaded), pem))


def _by_kubeconfig(merged: kubeconfig.Kubeconfig, context: str | None) -> ClusterConfig:
    from kubernetes import client, config

    chosen, loaded = merged.choose(context), client.Configuration()
    impersonation = impersonation_of(chosen.user, chosen.context)
    server = str(chosen.cluster["server"])
    cluster = chosen.cluster | {"server": server if "://" in server else f"https://{server}"}
    # The client would read a tokenFile only once, and keep a certificate's key in a file that outlasts a kill.
    user = {key: chosen.user[key] for key in ("token", "username", "password") if key in chosen.user}
    only_this_context = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    config.load_kube_config_from_dict(only_this_context, "it", loaded, persist_config=False)
    if not loaded.proxy and (proxy := os.environ.get("HTTP_PROXY")):  # as chaostoolkit-kubernetes does
        loaded.proxy = proxy
    login = _login(merged, chosen, loaded)
    return ClusterConfig(_without_credentials(loaded), login, impersonation, chosen.context, chosen.cluster_name)


def _login(merged: kubeconfig.Kubeconfig, chosen: kubeconfig.Choice, loaded: Any) -> Login:
    from kubernetes import client, config

    user, pem = chosen.user, pem_of(chosen.user)
    if "auth-provider" in user:  # the client renews such a token, and saves it in the file that it came from
        config.load_kube_config(str(merged), chosen.context, loaded := client.Configuration())
    elif "tokenFile" in user:
        return Login(token_file_reader(Path(user["tokenFile"]), user.get("token")), pem)
    elif "exec" in user and "token" not in user:
        key = json.dumps([user, chosen.cluster], sort_keys=True, default=str)
        return _plugins.setdefault(key, ExecPlugin(user["exec"], chosen.cluster, pem))
    return Login(_header_in(loaded), pem)


def _without_credentials(configuration: Any) -> Any:
    bare = copy.copy(configuration)
    bare.api_key, bare.api_key_prefix = {}, {}
    bare.refresh_api_key_hook = bare.cert_file = bare.key_file = None
    return bare


def _header_in(configuration: Any) -> Callable[[], str | None]:
    return lambda: configuration.auth_settings().get("BearerToken", {}).get("value")  # refreshes one that expires
