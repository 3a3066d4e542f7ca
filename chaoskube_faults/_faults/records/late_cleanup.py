"""Has Kubernetes remove a fault's record if the runner's machine is lost before any proxy exists to do so.

It is a CronJob that is not due for a minute or two, so a runner that lives deletes it before it makes a pod. A pod that
stood by would take a slot from the proxy, and deleting one by force as it starts can crash a kubelet.
"""

import time

from chaoskube_faults._faults.proxy_pods import pod_settings, proxy_objects
from chaoskube_faults._kube import Json, kube, objects, record
from chaoskube_faults._kube.permissions import needs

TO_CLEAN_UP_LATE = needs("proxy", "create delete", kube.CRON_JOBS)  # a role of release 0.2 lacks it


def cron_job_for(record_role: Json, proxy: record.ProxySpec, resources: Json, now: float) -> proxy_objects.ApiObject:
    name, metadata = objects.name_of(record_role), record.metadata_for(record_role, proxy.namespace)
    container = {
        "name": "cleanup",
        "image": proxy.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", "/addons/abandonment_program.py", name],
        "resources": resources,
        "securityContext": pod_settings.locked_down(proxy.user) | {"readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": "addons", "mountPath": "/addons", "readOnly": True}],
    }
    pod = pod_settings.shared_spec(proxy) | {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "restartPolicy": "OnFailure",
        "serviceAccountName": name,
        "containers": [container],
        "volumes": [{"name": "addons", **proxy_objects.sources_volume(name, proxy_objects.own_sources())}],
    }
    template = {"metadata": pod_settings.outside_meshes({"labels": record.OURS}), "spec": pod}
    spec = {
        "schedule": f"{time.gmtime(now + 120).tm_min} * * * *",
        "timeZone": "Etc/UTC",
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": {"template": template}},
    }
    return proxy_objects.ApiObject(kube.CRON_JOBS, {"metadata": metadata, "spec": spec})
