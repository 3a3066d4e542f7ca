"""Calls the Kubernetes API with plain JSON. The runner and the proxy pod each supply their own transport."""

import json
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from .errors import ApiError as ApiError
from .errors import Trouble, refusal
from .errors import tolerating as tolerating
from .retries import ONCE, USUAL, RetryLimits, patiently

type Json = dict[str, Any]  # a Kubernetes object, or a part of one

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
_AGENT = "chaoskube-faults"  # the API server also makes it the manager of the fields that we write
_LOOK_SECONDS = 3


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
FLOW_SCHEMAS = Resource("flowcontrol.apiserver.k8s.io/v1", "flowschemas", "FlowSchema")
PRIORITY_LEVELS = Resource(
    "flowcontrol.apiserver.k8s.io/v1", "prioritylevelconfigurations", "PriorityLevelConfiguration"
)


@dataclass(frozen=True)
class Reply:
    status: int
    read: Callable[[], bytes]
    lines: Callable[[], Iterator[bytes]]
    abort: Callable[[], None]  # wakes a reader in another thread
    close: Callable[[], None]
    retry_after: str | None = None


def wake_reader(peer: socket.socket) -> None:
    """Wake a reader in another thread. A TLS socket's own `shutdown` would drop its TLS layer under that reader."""
    with suppress(OSError):
        socket.socket.shutdown(peer, socket.SHUT_RDWR)


class Api(ABC):
    address: str
    transport_errors: tuple[type[Exception], ...] = (OSError,)
    _is_up: bool | None = None  # None until its first answer, and False from a wait in vain until its next

    @abstractmethod
    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply: ...

    def trouble_of(self, error: BaseException) -> Trouble | None:
        """Classify one of the `transport_errors`. Return None if trying again cannot help."""
        import ssl  # here and below, since an audit of files needs this module but no connection

        if isinstance(error, ssl.SSLCertVerificationError):
            return None
        return Trouble.UNREACHABLE if isinstance(error, ConnectionRefusedError) else Trouble.LOST

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        timeout: float = 20,
        patience: RetryLimits = RetryLimits(broken=0),  # noqa: B008
        **query: str | int | None,
    ) -> Iterator[Reply]:
        """Open a stream. This waits for a busy server, but only the reader knows how to go on after a break."""
        parameters = urlencode({key: value for key, value in query.items() if value})
        payload = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": content_type, "Accept": "application/json, */*", "User-Agent": _AGENT}

        def begin() -> Reply:
            with self._in_transit():
                reply = self.send(method, f"{path}?{parameters}".rstrip("?"), payload, headers, timeout)
                if reply.status < 300:
                    self._is_up = True
                    return reply
                with closing(reply):
                    raise refusal(reply.status, reply.read(), reply.retry_after)

        with self._in_transit(), closing(patiently(begin, patience)) as reply:
            yield reply

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        repeatable: bool = False,
        patience: RetryLimits = USUAL,
        **options: Any,
    ) -> Json:
        """Send a request. A write that may have been done is sent again only if it is `repeatable` without harm."""

        def attempt() -> Json:
            with self.open(method, path, body, patience=ONCE, **options) as reply:
                answer: Json = json.loads(reply.read())
                return answer

        return self._persist(attempt, patience, repeatable=repeatable or method == "GET")

    def get(self, path: str, **options: Any) -> Json:
        return self.request("GET", path, **options)

    def find(self, path: str, **options: Any) -> Json | None:
        with tolerating(404):
            return self.get(path, **options)
        return None

    def create(self, resource: Resource, body: Json, *, patience: RetryLimits = USUAL, **options: Any) -> Json:
        """Create an object. If the answer is lost, look whether the object is there before sending it again."""
        typed = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        ns, name = (body.get("metadata", {}).get(key) for key in ("namespace", "name"))
        stores_nothing = bool(options.get("dryRun")) or resource.group == "authorization.k8s.io"
        if stores_nothing or not name:  # a name that the server makes up cannot be looked for
            return self.request("POST", resource.at(ns), typed, repeatable=stores_nothing, patience=patience, **options)
        in_doubt = False

        def made_by_us() -> Json | None:
            with tolerating(403):
                found = self.find(resource.at(ns, name), patience=ONCE, timeout=_LOOK_SECONDS)
                return found if found and _came_from(found["metadata"], body["metadata"]) else None
            return None

        def attempt() -> Json:
            nonlocal in_doubt
            if in_doubt and (found := made_by_us()):
                return found
            try:
                return self.request("POST", resource.at(ns), typed, patience=ONCE, **options)
            except ApiError as error:
                in_doubt |= error.trouble is Trouble.LOST
                if in_doubt and error.status == 409 and (found := made_by_us()):  # it was still on its way
                    return found
                raise

        try:
            return self._persist(attempt, patience, repeatable=True)
        except ApiError as error:
            with suppress(ApiError):  # after a timeout, no patience was left to look
                if error.trouble is Trouble.LOST and (found := made_by_us()):
                    return found
            raise

    def patch(self, path: str, body: Any, content_type: str = MERGE_PATCH, **options: Any) -> Json:
        """Patch an object.

        A JSON patch is never sent twice, since it states steps, such as to append, and no result.
        """
        repeatable = content_type != JSON_PATCH
        return self.request("PATCH", path, body, content_type=content_type, repeatable=repeatable, **options)

    def delete(self, path: str, **delete_options: Any) -> None:
        """Delete an object.

        This may be sent twice, so where a successor can take the name, give a uid in `preconditions`.
        """
        body = {"propagationPolicy": "Background", **delete_options}
        with tolerating(404, 409) if "uid" in body.get("preconditions", ()) else tolerating(404):
            self.request("DELETE", path, body, repeatable=True)

    def _persist(self, attempt: Callable[[], Json], patience: RetryLimits, *, repeatable: bool) -> Json:
        """Retry a request. A server that is away is waited for once, not by each request. One never reached is not."""

        def may_repeat(error: ApiError) -> bool:
            if error.trouble is Trouble.UNREACHABLE:
                return bool(self._is_up)
            return error.trouble is Trouble.BUSY or (repeatable and self._is_up is not False)

        try:
            return patiently(attempt, patience, may_repeat)
        except ApiError as error:
            if not error.trouble and error.status:
                self._is_up = True
            elif error.trouble is not Trouble.BUSY and repeatable and patience == USUAL:
                self._is_up = False
            raise

    @contextmanager
    def _in_transit(self) -> Iterator[None]:
        try:
            yield
        except self.transport_errors as error:
            message = f"no answer from the API server at {self.address}: {error}"
            raise ApiError(0, message, self.trouble_of(error)) from error


def _came_from(found: Json, sent: Json) -> bool:
    """Return whether an object is the one that we sent. The lost answer may have been that another has the name."""
    if found.get("deletionTimestamp"):
        return False
    if owners := {owner["uid"] for owner in sent.get("ownerReferences") or ()}:
        return owners <= {owner["uid"] for owner in found.get("ownerReferences", ())}
    marked = all((sent.get(key) or {}).items() <= found.get(key, {}).items() for key in ("labels", "annotations"))
    return marked and any(entry["manager"] == _AGENT for entry in found.get("managedFields", ()))


class InClusterApi(Api):
    """This is a pod's access through its service account."""

    ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

    def __init__(self) -> None:
        import http.client
        import ssl

        self.transport_errors = (OSError, http.client.HTTPException)
        self._connection_to = http.client.HTTPSConnection
        self.address = os.environ["KUBERNETES_SERVICE_HOST"]
        self._port = int(os.environ["KUBERNETES_SERVICE_PORT"])
        self._tls = ssl.create_default_context(cafile=self.ACCOUNT / "ca.crt")
        # Python 3.13 turns this on, and many clusters' certificates lack the key identifiers that it demands.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def send(self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout: float) -> Reply:
        token = (self.ACCOUNT / "token").read_text()  # read each time: the kubelet rotates it
        connection = self._connection_to(self.address, self._port, context=self._tls, timeout=timeout)
        connection.request(method, target, body, {**headers, "Authorization": f"Bearer {token}"})
        peer = connection.sock
        response = connection.getresponse()
        return Reply(
            response.status,
            response.read,
            lambda: iter(response),
            lambda: wake_reader(peer),
            connection.close,
            response.getheader("Retry-After"),
        )
