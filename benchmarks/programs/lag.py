"""Makes endpoints lag for the truth, with none of the product's code.

Beside each Service `web` it keeps a Service `lagging` with no selector, and copies the endpoints of the first to the
second when they are 2 s old. One process does that for all namespaces, where `delay_endpoints` takes a pod for each.
"""

import json
import queue
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

LAGGING = "lagging"
_SECONDS = 2
_SLICES = "/apis/discovery.k8s.io/v1"
_OWNER = "kubernetes.io/service-name"


@contextmanager
def lagging(namespaces):
    """Yields a list that grows by the lag of each copy."""
    with subprocess.Popen(["kubectl", "proxy", "--port=0"], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            address, changes, lags = proxy.stdout.readline().split()[-1], queue.SimpleQueue(), []
            threads = [
                threading.Thread(target=_watch, args=(address, namespaces, changes), daemon=True),
                threading.Thread(target=_copy, args=(address, changes, lags), daemon=True),
            ]
            for thread in threads:
                thread.start()
            yield lags
            assert all(thread.is_alive() for thread in threads), "The endpoints stopped following their pods."
        finally:
            proxy.terminate()


def _watch(address, namespaces, changes):
    query = f"watch=1&resourceVersion=0&labelSelector={_OWNER}=web"
    (connection := HTTPConnection(address)).request("GET", f"{_SLICES}/endpointslices?{query}")
    with suppress(OSError, HTTPException):  # the proxy has ended
        for line in connection.getresponse():
            found = json.loads(line)["object"]
            assert found["kind"] == "EndpointSlice", found
            if found["metadata"]["namespace"] in namespaces:
                changes.put((time.monotonic(), found))


def _copy(address, changes, lags):
    connection, served = HTTPConnection(address), set()

    def apply(collection, item):
        headers = {"Content-Type": "application/apply-patch+yaml"}
        connection.request("PATCH", f"{collection}/{LAGGING}?fieldManager=truth", json.dumps(item), headers)
        answer = (response := connection.getresponse()).read()
        assert response.status < 300, answer

    while True:
        at, found = changes.get()
        time.sleep(max(at + _SECONDS - time.monotonic(), 0))
        ns, metadata = found["metadata"]["namespace"], {"name": LAGGING, "labels": {_OWNER: LAGGING}}
        copied = {key: found.get(key) or [] for key in ("apiVersion", "kind", "addressType", "endpoints", "ports")}
        apply(f"{_SLICES}/namespaces/{ns}/endpointslices", copied | {"metadata": metadata})
        if ns in served:
            lags.append(time.monotonic() - at)
        else:
            service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": LAGGING}}
            apply(f"/api/v1/namespaces/{ns}/services", service | {"spec": {"ports": [{"port": 8080}]}})
            served.add(ns)
