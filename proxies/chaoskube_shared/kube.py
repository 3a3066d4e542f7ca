"""The Kubernetes API as plain JSON. The runner and the proxy pod each supply their own transport."""

import http.client
import json
import os
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

type Json = dict[str, Any]  # a Kubernetes object, or a part of one

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


class Resource(NamedTuple):
    api_version: str
    plural: str
    kind: str = ""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def at(self, ns: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        parts = [*(["namespaces", ns] if ns else []), self.plural, name, subresource]
        root = "apis" if self.group else "api"
        return f"/{root}/{self.api_version}/" + "/".join(quote(part, safe=":") for part in parts if part)


PODS = Resource("v1", "pods", "Pod")
NODES = Resource("v1", "nodes", "Node")
EVENTS = Resource("v1", "events", "Event")
CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUMES = Resource("v1", "persistentvolumes", "PersistentVolume")
NAMESPACES = Resource("v1", "namespaces", "Namespace")
SERVICES = Resource("v1", "services", "Service")
SECRETS = Resource("v1", "secrets", "Secret")
CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap")
SERVICE_ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
QUOTAS = Resource("v1", "resourcequotas", "ResourceQuota")
BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")
ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "endpointslices", "EndpointSlice")
JOBS = Resource("batch/v1", "jobs", "Job")
CRON_JOBS = Resource("batch/v1", "cronjobs", "CronJob")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass")
ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments", "VolumeAttachment")
DEPLOYMENTS = Resource("apps/v1", "deployments", "Deployment")
REPLICA_SETS = Resource("apps/v1", "replicasets", "ReplicaSet")
STATEFUL_SETS = Resource("apps/v1", "statefulsets", "StatefulSet")
DAEMON_SETS = Resource("apps/v1", "daemonsets", "DaemonSet")
REPLICATION_CONTROLLERS = Resource("v1", "replicationcontrollers", "ReplicationController")
ROLES = Resource("rbac.authorization.k8s.io/v1", "roles", "Role")
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io/v1", "rolebindings", "RoleBinding")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles", "ClusterRole")
CLUSTER_ROLE_BINDINGS = Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings", "ClusterRoleBinding")
MUTATING = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration")
VALIDATING = Resource(
    "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration"
)
POLICIES = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicies", "ValidatingAdmissionPolicy")
POLICY_BINDINGS = Resource(
    "admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"
)


class ApiError(Exception):
    """The API server refused a request, or, with status 0, could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


@dataclass(frozen=True)
class Reply:
    status: int
    read: Callable[[], bytes]
    lines: Callable[[], Iterator[bytes]]
    abort: Callable[[], None]  # wakes a reader in another thread
    close: Callable[[], None]


def wake_reader(peer: socket.socket) -> None:
    """A TLS socket's own `shutdown` drops its TLS layer, which makes a reader in another thread fail or read noise."""
    with suppress(OSError):
        socket.socket.shutdown(peer, socket.SHUT_RDWR)


class Api(ABC):
    address: str
    transport_errors: tuple[type[Exception], ...] = (OSError, http.client.HTTPException)

    @abstractmethod
    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply: ...

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        timeout: float = 20,
        **query: str | int | None,
    ) -> Iterator[Reply]:
        parameters = urlencode({key: value for key, value in query.items() if value})
        payload = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": content_type, "Accept": "application/json, */*", "User-Agent": "chaoskube-faults"}
        try:
            reply = self.send(method, f"{path}?{parameters}".rstrip("?"), payload, headers, timeout)
            try:
                if reply.status >= 300:
                    raise ApiError(reply.status, _status_message(reply))
                yield reply
            finally:
                reply.close()
        except self.transport_errors as error:
            raise ApiError(0, f"no answer from the API server at {self.address}: {error}") from error

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        with self.open(method, path, body, **options) as reply:
            answer: Json = json.loads(reply.read())
            return answer

    def get(self, path: str, **options: Any) -> Json:
        return self.request("GET", path, **options)

    def find(self, path: str) -> Json | None:
        with tolerating(404):
            return self.get(path)
        return None

    def create(self, resource: Resource, body: Json, **options: Any) -> Json:
        typed = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return self.request("POST", resource.at(body.get("metadata", {}).get("namespace")), typed, **options)

    def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH, **options: Any) -> Json:
        return self.request("PATCH", path, body, content_type=content_type, **options)

    def delete(self, path: str, **delete_options: Any) -> None:
        with tolerating(404):
            self.request("DELETE", path, {"propagationPolicy": "Background", **delete_options})


def _status_message(reply: Reply) -> str:
    text = reply.read().decode(errors="replace")
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        status = json.loads(text)
        causes = (status.get("details") or {}).get("causes", ())  # only these name the budget that refused an eviction
        return " ".join([status["message"], *(c["message"] for c in causes if c.get("reason") == "DisruptionBudget")])
    return f"HTTP {reply.status}: {text[:200]}"


class InClusterApi(Api):
    """A pod's access through its service account."""

    ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

    def __init__(self) -> None:
        self.address = os.environ["KUBERNETES_SERVICE_HOST"]
        self._port = int(os.environ["KUBERNETES_SERVICE_PORT"])
        self._tls = ssl.create_default_context(cafile=self.ACCOUNT / "ca.crt")
        # Python 3.13 turns this on, and many clusters' certificates lack the key identifiers that it demands.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
        token = (self.ACCOUNT / "token").read_text()  # read each time: the kubelet rotates it
        connection = http.client.HTTPSConnection(self.address, self._port, context=self._tls, timeout=timeout)
        connection.request(method, target, body, {**headers, "Authorization": f"Bearer {token}"})
        peer = connection.sock
        response = connection.getresponse()
        return Reply(
            response.status, response.read, lambda: iter(response), lambda: wake_reader(peer), connection.close
        )
