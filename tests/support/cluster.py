"""A test's view of the sandbox."""

import json
import os
import subprocess
import time
from contextlib import closing, contextmanager

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import Query, Resource, View, kube, objects, record
from chaoskube_faults._kube.workloads import CONTROLLERS
from chaoskube_faults._sandbox.images.building import build_image, busybox_layer
from chaoskube_faults._sandbox.programs.containerd_versions import DEFAULT_CONTAINERD

KUBERNETES = os.environ.get("TEST_KUBERNETES", "1.34")
CONTAINERD = os.environ.get("TEST_CONTAINERD") or DEFAULT_CONTAINERD
VERSIONS = ("--kubernetes", KUBERNETES, "--containerd", CONTAINERD)
REGISTRY = "registry.sandbox.test"
PROXIES = "proxies"
_OURS = f"{record.MANAGED_BY}={objects.MANAGER}"
_KINDS = [
    *(kube.CLUSTER_ROLES, kube.CLUSTER_ROLE_BINDINGS, kube.MUTATING, kube.VALIDATING, kube.NAMESPACES, kube.PODS),
    *(kube.JOBS, kube.SERVICES, kube.SECRETS, kube.CONFIG_MAPS, kube.SERVICE_ACCOUNTS, kube.ROLES, kube.ROLE_BINDINGS),
    *(kube.CLAIMS, kube.QUOTAS, kube.POLICIES, kube.POLICY_BINDINGS, *CONTROLLERS),
    *(kube.FLOW_SCHEMAS, kube.PRIORITY_LEVELS, kube.CRON_JOBS),
]


def eventually(read, wanted, seconds=60):
    """Wait for what no watch tells of, such as a node's files. A look costs CPU time, so the pauses grow."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while (found := read()) != wanted and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 1)
    assert found == wanted


def said():
    """What the latest probe in this thread found."""
    return Run.of().last.note


def on(node):
    return f"kubernetes.io/hostname=node-{node}"


def pod_spec(image="web:1", node=None, container=(), **fields):
    image = image if "." in image.partition("/")[0] and "/" in image else f"{REGISTRY}/{image}"
    placement = {"nodeSelector": {"kubernetes.io/hostname": f"node-{node}"}} if node else {}
    return {"containers": [{"name": "web", "image": image, **dict(container)}], **placement, **fields}


class Cluster:
    def __init__(self, sandbox, ns="default"):
        self.sandbox, self.api, self.ns = sandbox, sandbox.api, ns

    def kubectl(self, *arguments, stdin=None):
        command = [self.sandbox.programs.kubectl, f"--kubeconfig={self.sandbox.folder}/kubeconfig", "-n", self.ns]
        command += [f"--cache-dir={self.sandbox.folder}/cache", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, resource, name, labels=None, **fields):
        return self.api.create(resource, {"metadata": {"name": name, "namespace": self.ns, "labels": labels}, **fields})

    def namespace(self, name, **labels):
        self.api.create(kube.NAMESPACES, {"metadata": {"name": name, "labels": labels}})
        made = Cluster(self.sandbox, name)
        made.until(kube.SERVICE_ACCOUNTS, bool)
        return made

    def pod(self, name, *arguments, app=None, **fields):
        return self.create(kube.PODS, name, {"app": app or name}, spec=pod_spec(*arguments, **fields))

    def workload(
        self, name="web", replicas=1, resource=kube.DEPLOYMENTS, spec=(), annotations=None, labels=None, **fields
    ):
        labels = labels or {"app": name}
        template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod_spec(**fields)}
        selector = labels if resource is kube.REPLICATION_CONTROLLERS else {"matchLabels": labels}
        count = {} if resource is kube.DAEMON_SETS else {"replicas": replicas}
        return self.create(resource, name, spec={"selector": selector, "template": template, **count, **dict(spec)})

    def service(self, name="web", port=8080, **spec):
        return self.create(
            kube.SERVICES, name, spec={"selector": {"app": name}, "ports": [{"port": 80, "targetPort": port}], **spec}
        )

    @contextmanager
    def custom_resource(self, versions=("v1",), **spec):
        """A kind of the test's own. The first version is stored."""
        definitions = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
        group, schema = f"{self.ns}.example.test", {"openAPIV3Schema": {"type": "object"}}
        spec |= {"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}}
        spec["versions"] = [
            {"name": v, "served": True, "storage": v == versions[0], "schema": schema} for v in versions
        ]
        self.api.create(definitions, {"metadata": {"name": f"things.{group}"}, "spec": spec})
        try:
            self.kubectl("wait", f"crd/things.{group}", "--for=condition=Established")
            yield Resource(f"{group}/{versions[0]}", "things", "Thing")
        finally:
            self.api.patch(
                definitions.at(name=f"things.{group}"), {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
            )
            self.api.delete(definitions.at(name=f"things.{group}"))

    def list(self, resource, labels=None):
        return self._query(resource, labels).list(self.api)

    def until(self, resource, condition, labels=None, seconds=90):
        with View(self.api, self._query(resource, labels)) as view:
            for (found,) in view.states(seconds):
                if answer := condition(found):
                    return answer
        raise AssertionError(f"{resource.plural} never got there: {json.dumps(found)[:3000]}")

    def ready(self, app="web", count=1):
        def settled(pods):
            return len(pods) == count and all(map(objects.is_ready, pods)) and pods

        return self.until(kube.PODS, settled, f"app={app}")

    def event(self, reason, about="", saying=""):
        def matches(event):
            return (
                event.get("reason") == reason
                and about in event["involvedObject"]["name"]
                and saying in event["message"]
            )

        return self.until(kube.EVENTS, lambda events: next(filter(matches, events), None))

    def ask_as(self, account, timeout="1s"):
        """Return the status of a service account's request. One that is queued waits for a quarter of its timeout."""
        user = {"Impersonate-User": f"system:serviceaccount:{self.ns}:{account}"}
        with closing(self.api.send("GET", f"/version?timeout={timeout}", None, user, 60)) as reply:
            reply.read()
            return reply.status

    def clear(self):
        for resource in (*CONTROLLERS, kube.PODS, kube.CLAIMS):
            self.api.delete(resource.at(self.ns))
        self.until(kube.PODS, lambda pods: not pods)

    def signal(self, pod, number):
        container = pod["status"]["containerStatuses"][0]["containerID"].partition("//")[2]
        self.on_node(int(pod["spec"]["nodeName"][-1]), f"ctr -n k8s.io tasks kill --signal {number} {container}")

    def freeze_and_remove_pods(self):
        """For the proxies' namespace: they go with no chance to undo, and have no successor."""
        pods = self.list(kube.PODS, "chaoskube-faults/proxy")
        for owners in (kube.JOBS, kube.DAEMON_SETS):
            self.api.delete(owners.at(self.ns), propagationPolicy="Orphan")
            self.until(owners, lambda found: not found)
        for pod in pods:
            self.signal(pod, 19)
        self.api.delete(kube.PODS.at(self.ns), gracePeriodSeconds=1)
        self.until(kube.PODS, lambda found: not found)

    def on_node(self, number, script):
        return self.sandbox.nodes[number - 1].machine.script(script)

    def kill(self, *programs, signal="KILL"):
        """Of this sandbox's control plane."""
        self.sandbox.control_machine.script(f"kill -{signal} $(busybox pidof {' '.join(programs)})")

    def runtime_tracers(self):
        """The threads that trace a containerd of this sandbox. Its nodes see each other's processes, and no others."""
        each = "for pid in $(busybox pidof containerd); do busybox grep TracerPid /proc/$pid/status; done"
        return set(self.on_node(1, each).split()) - {"TracerPid:", "0"}

    def node_files(self):
        listing = "cd /etc/containerd; busybox find . -exec busybox stat -c '%n %a' {} + | busybox sort"
        sums = "busybox find . -type f -exec busybox md5sum {} + | busybox sort"
        return [node.machine.script(f"{listing}; {sums}") for node in self.sandbox.nodes]

    def containers(self):
        tables = [node.machine.run("ctr", "-n", "k8s.io", "tasks", "list") for node in self.sandbox.nodes]
        return {line.split()[0] for table in tables for line in table.splitlines() if "RUNNING" in line}

    def ours(self):
        return [objects.title_of(item) for kind in _KINDS for item in Query(kind, labels=_OURS).list(self.api)]

    def everything(self):
        """Without the namespaces of earlier tests, which may still be on their way out."""
        found = [item for kind in (*_KINDS, kube.VOLUMES) for item in Query(kind).list(self.api)]
        names = {f"{item['metadata'].get('namespace', '')}/{objects.title_of(item)}" for item in found}
        return {name for name in names if "test-" not in name}

    def publish(self, folder, repository, *layers):
        """A new image with layers of its own, so that its first pull is cold. Returns its manifest's digest."""
        (blobs := folder / repository.replace("/", "-")).mkdir()
        command = ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"]
        digest = build_image(blobs, command, [busybox_layer(self.sandbox.programs, repository), *layers])
        for blob in blobs.iterdir():
            with blob.open("rb") as content:
                self.sandbox.registry.add_blob(content)
        self.sandbox.registry.add_manifest(repository, digest, json.loads((blobs / digest).read_bytes()), "1")
        return digest

    def _query(self, resource, labels):
        everywhere = resource in (*_KINDS[:5], kube.VOLUMES, kube.NODES)
        return Query(resource, None if everywhere else self.ns, labels)
