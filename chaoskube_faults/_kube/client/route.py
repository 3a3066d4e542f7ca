"""The way to one cluster: its address, whom we trust, and who we are. Finding it sends nothing to the cluster."""

import copy
import json
import os
import ssl
import tempfile
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from urllib3.util import create_urllib3_context

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import log

from . import kubeconfig
from .exec_plugin import ExecPlugin
from .login import Login, header_of, pem_of

_plugins: dict[str, ExecPlugin] = {}  # activities with different secrets share a token


@dataclass(frozen=True, eq=False)
class Route:
    configuration: Any  # the Kubernetes client's, without credentials
    login: Login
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

    def client(self) -> Any:
        """The Kubernetes client's own, for another extension."""
        from kubernetes.client import ApiClient

        def refresh(configuration: Any) -> None:
            configuration.api_key = {"BearerToken": self.login.current().header}

        credential, configuration = self.login.current(), copy.copy(self.configuration)
        if credential.header:
            refresh(configuration)
            configuration.refresh_api_key_hook = refresh
        client = ApiClient(configuration)
        client.rest_client.pool_manager = self.pool(credential.pem)
        if credential.pem:  # its websockets want a file, which goes when this client does
            folder = tempfile.TemporaryDirectory()
            weakref.finalize(configuration, folder.cleanup)
            (file := Path(folder.name, "client.pem")).write_bytes(credential.pem)
            configuration.cert_file = configuration.key_file = str(file)
        return client


def find_route(settings: Mapping[str, Any], context: str | None) -> Route:
    """`settings` are the environment's and the secrets' that begin with KUBE."""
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
        route = _by_kubeconfig(kubeconfig.Kubeconfig.read(files), context) if files else _by_settings(settings)
        route.tls(None)
    except Refused:
        raise
    except Exception as error:  # its messages can quote the kubeconfig, so only the harmless kinds are shown
        cause = str(error) if isinstance(error, ConfigException | OSError) else type(error).__name__
        where = f" in {os.pathsep.join(map(str, files))}" if files else ""
        raise Refused(f"Cannot use the cluster configuration{where}: {cause}") from None
    return route


@cache
def their_factory() -> Callable[[Mapping[str, Any]], Any]:
    """chaostoolkit-kubernetes' own, as it was before `connect` replaced it."""
    import chaosk8s

    factory: Callable[[Mapping[str, Any]], Any] = chaosk8s.create_k8s_api_client
    return factory


def _by_settings(settings: Mapping[str, Any]) -> Route:
    theirs = their_factory()(settings).configuration
    pem = pem_of(
        {key: file for key, file in [("client-certificate", theirs.cert_file), ("client-key", theirs.key_file)] if file}
    )
    bare = copy.copy(theirs)
    bare.api_key, bare.api_key_prefix = {}, {}
    bare.refresh_api_key_hook = bare.cert_file = bare.key_file = None
    return Route(bare, Login(_header_in(theirs), pem))


def _by_kubeconfig(merged: kubeconfig.Kubeconfig, context: str | None) -> Route:
    from kubernetes import client, config

    chosen, configuration = merged.choose(context), client.Configuration()
    server = str(chosen.cluster["server"])
    cluster = chosen.cluster | {"server": server if "://" in server else f"https://{server}"}
    only_the_cluster = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
    }
    config.load_kube_config_from_dict(only_the_cluster, "it", configuration, persist_config=False)
    if not configuration.proxy and (proxy := os.environ.get("HTTP_PROXY")):  # as chaostoolkit-kubernetes does
        configuration.proxy = proxy
    if chosen.user.keys() & {"as", "as-groups", "as-uid"}:
        log.warning("The context %s impersonates someone. That is ignored, so you act as yourself.", chosen.context)
    return Route(configuration, _login(merged, chosen), chosen.context, chosen.cluster_name)


def _login(merged: kubeconfig.Kubeconfig, chosen: kubeconfig.Choice) -> Login:
    from kubernetes import client, config

    user, pem = chosen.user, pem_of(chosen.user)
    if "auth-provider" in user:  # the client renews such a token, and saves it in the file that it came from
        config.load_kube_config(str(merged), chosen.context, theirs := client.Configuration())
        return Login(_header_in(theirs), pem)
    if "exec" in user and not user.keys() & {"token", "tokenFile"}:
        key = json.dumps([user, chosen.cluster], sort_keys=True, default=str)
        return _plugins.setdefault(key, ExecPlugin(user["exec"], chosen.cluster, pem))
    return Login(header_of(user), pem)


def _header_in(configuration: Any) -> Callable[[], str | None]:
    return lambda: configuration.auth_settings().get("BearerToken", {}).get("value")  # refreshes one that expires
