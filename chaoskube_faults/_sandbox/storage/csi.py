"""Runs a small CSI driver whose volumes really attach: a node can mount one only while it is attached there.

The kubelet calls its node service over gRPC. Its attacher makes the same writes as external-attacher, in the same
order, and like it acts only when an attachment changes.
"""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from chaoskube_faults._kube import Api, ApiError, Json, Query, Resource, View, kube, objects, tolerating
from chaoskube_faults._sandbox.cluster.node import SandboxNode
from chaoskube_faults._sandbox.isolation.sockets import accepting
from chaoskube_shared.protobuf import encode, values_of

from . import grpc_server
from .provisioner import CSI_DRIVER, FOLDER

_DRIVERS = Resource("storage.k8s.io/v1", "csidrivers", "CSIDriver")
_FINALIZER = f"external-attacher/{CSI_DRIVER.replace('.', '-')}"
_DEVICES = "/var/lib/attached"  # each node has its own
_SOCKET = f"/var/lib/kubelet/plugins_registry/{CSI_DRIVER}.sock"


def node_service(node: SandboxNode) -> grpc_server.Methods:
    def publish(request: bytes) -> bytes:
        volume, target = values_of(1, request)[0].decode(), values_of(4, request)[0].decode()
        node.machine.run("busybox", "mkdir", "-p", target)
        node.machine.run(
            "sh", "-ec", 'busybox mountpoint -q "$1" || mount --bind "$0" "$1"', f"{_DEVICES}/{volume}", target
        )
        return b""

    def unpublish(request: bytes) -> bytes:
        target = values_of(2, request)[0].decode()
        node.machine.run("sh", "-ec", 'busybox umount "$0" || true; ! [ -e "$0" ] || rmdir "$0"', target)
        return b""

    return {
        "GetInfo": lambda _: _message("CSIPlugin", CSI_DRIVER, _SOCKET, "1.0.0"),
        "NotifyRegistrationStatus": lambda _: b"",
        "NodeGetInfo": lambda _: _message(node.name),
        "NodeGetCapabilities": lambda _: b"",
        "NodePublishVolume": publish,
        "NodeUnpublishVolume": unpublish,
    }


def _message(*fields: str) -> bytes:
    return b"".join(encode(number, text.encode()) for number, text in enumerate(fields, 1))


@contextmanager
def driving(api: Api, nodes: Sequence[SandboxNode]) -> Iterator[None]:
    api.create(_DRIVERS, {"metadata": {"name": CSI_DRIVER}, "spec": {"attachRequired": True}})
    changed = queue.SimpleQueue[str | None]()

    def notice(attachment: Json, gone: bool) -> None:
        if not gone and attachment["spec"]["attacher"] == CSI_DRIVER:
            changed.put(objects.name_of(attachment))

    def work() -> None:
        while name := changed.get():
            try:
                with tolerating(404):
                    _sync(api, api.get(kube.ATTACHMENTS.at(name=name)), nodes)
            except (ApiError, OSError):
                threading.Timer(1, changed.put, [name]).start()

    with ExitStack() as stack:
        for node in nodes:
            stack.enter_context(
                accepting(node.machine.listen_at(_SOCKET), partial(grpc_server.serve, node_service(node)))
            )
        stack.enter_context(View(api, Query(kube.ATTACHMENTS), listener=notice))
        stack.callback(changed.put, None)
        threading.Thread(target=work, daemon=True).start()
        yield


def _sync(api: Api, attachment: Json, nodes: Sequence[SandboxNode]) -> None:
    name, volume = objects.name_of(attachment), attachment["spec"]["source"]["persistentVolumeName"]
    machine = next(node.machine for node in nodes if node.name == attachment["spec"]["nodeName"])
    path, status = kube.ATTACHMENTS.at(name=name), kube.ATTACHMENTS.at(None, name, "status")
    finalizers, device = attachment["metadata"].get("finalizers", []), f"{_DEVICES}/{volume}"
    if objects.is_terminating(attachment) and _FINALIZER in finalizers:
        machine.run("busybox", "rm", "-f", device)
        api.patch(path, {"metadata": {"finalizers": [other for other in finalizers if other != _FINALIZER] or None}})
        api.patch(status, {"status": {"attached": False, "detachError": None, "attachmentMetadata": None}})
    elif not objects.is_terminating(attachment) and not attachment["status"]["attached"]:
        if _FINALIZER not in finalizers:
            api.patch(path, {"metadata": {"finalizers": [*finalizers, _FINALIZER]}})
        machine.link(device, f"{FOLDER}/{volume}")
        stale = dict.fromkeys(attachment["status"].get("attachmentMetadata", ()))
        report = {"attached": True, "attachError": None, "attachmentMetadata": stale | {"devicePath": device}}
        api.patch(status, {"status": report})
