"""Sets up the Kubernetes client's `ApiClient` like our own client, for chaostoolkit-kubernetes' activities."""

import copy
import tempfile
import weakref
from pathlib import Path
from typing import Any

from kubernetes.client import ApiClient
from kubernetes.stream.ws_client import V4_CHANNEL_PROTOCOL, V5_CHANNEL_PROTOCOL

from .cluster_config import ClusterConfig

_PROTOCOL_HEADER = "sec-websocket-protocol"


class ConfiguredApiClient(ApiClient):
    def __init__(self, cluster: ClusterConfig) -> None:
        def refresh(configuration: Any) -> None:
            configuration.api_key = {"BearerToken": cluster.login.current().header}

        credential, configuration = cluster.login.current(), copy.copy(cluster.configuration)
        if credential.header:
            refresh(configuration)
            configuration.refresh_api_key_hook = refresh
        super().__init__(configuration)
        self.rest_client.pool_manager = cluster.pool(credential.pem)
        if credential.pem:  # its websockets want a file, which goes when this client does
            folder = tempfile.TemporaryDirectory()
            weakref.finalize(configuration, folder.cleanup)
            (file := Path(folder.name, "client.pem")).write_bytes(credential.pem)
            configuration.cert_file = configuration.key_file = str(file)
        self._impersonation = cluster.impersonation
        if lines := [f"{name}: {value}" for name, value in cluster.impersonation.headers]:
            # For a websocket, as in `exec_in_pods`, the client drops every header but this one and the token.
            # So the impersonation follows it, on lines of its own.
            protocols = f"{V5_CHANNEL_PROTOCOL},{V4_CHANNEL_PROTOCOL}"
            self.default_headers[_PROTOCOL_HEADER] = "\r\n".join([protocols, *lines])

    def call_api(self, method: str, url: str, header_params: Any = None, *args: Any, **options: Any) -> Any:
        """Send a request that is no websocket, with the impersonation."""
        headers = {name: value for name, value in (header_params or {}).items() if name != _PROTOCOL_HEADER}
        return super().call_api(method, url, self._impersonation.http_headers() | headers, *args, **options)
