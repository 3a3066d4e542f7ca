"""Runs a fault with a proxy on each node. A short-lived pod first finds the node's containerd socket and folders."""

import json
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism, ProxyLocation
from chaoskube_faults._faults.proxy_pods import obstacles, pod_settings, proxy_objects
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, log, objects, record
from chaoskube_shared.layout import Layout
from chaoskube_shared.rules import Rules
from chaoskube_shared.stored import Fields, read

_MOUNT = "/node"
_ASSUMING = "Could not find containerd's socket and configuration on %s, so the default paths are used there: %s"
_NOT_ADMITTED = (400, 403, 422)


def containerd_nodes(ctx: Context, selector: LabelSelector) -> list[Json]:
    """Return the chosen nodes, and refuse them if a proxy cannot run there."""
    nodes = ctx.ready_nodes(selector)
    for node in nodes:
        if not runs_containerd(node):
            raise Refused(
                f"{objects.title_of(node)} runs {_runtime_of(node)}, and registry faults need containerd's hosts.toml. "
                "Set node_selector to nodes that run containerd."
            )
    require_privileged_namespace(ctx)
    return nodes


def require_privileged_namespace(ctx: Context) -> None:
    if ns := ctx.standing_namespace:
        level = objects.labels_of(ctx.namespace(ns)).get("pod-security.kubernetes.io/enforce", "privileged")
        if level != "privileged":
            raise Refused(
                f"The namespace {ns} enforces the {level} Pod Security level, and this fault's pods there need "
                "`privileged`. "
                "Relabel it, or set chaoskube_proxy_namespace."
            )


def runs_containerd(node: Json) -> bool:
    return _runtime_of(node).startswith("containerd:")


def _runtime_of(node: Json) -> str:
    return str(node["status"]["nodeInfo"]["containerRuntimeVersion"])


@dataclass(frozen=True)
class NodeSetup:
    """This is what a proxy needs on one kind of node."""

    host_paths: list[record.HostPath]
    rules: Fields


def setup_for_socket(socket: str) -> NodeSetup:
    """Return the setup of a proxy that needs only containerd's socket."""
    return NodeSetup([record.HostPath(path=socket, type="Socket")], {"socket": socket})


class UnsupportedNode(Exception):
    """A node cannot have the fault. The message says why, and gives the remedy."""


class OnNodes(Mechanism):
    def __init__(
        self,
        addon: str,
        location: ProxyLocation,
        rules: Rules,
        nodes: list[Json],
        *,
        registry: str,
        assumed: NodeSetup,
        looks: bool,
    ) -> None:
        """Describe the proxies. `assumed` comes from the settings, and counts where we may not or cannot look."""
        super().__init__(addon, location, replace(rules, **assumed.rules))
        self.nodes = [objects.name_of(node) for node in nodes]
        self.host_paths = assumed.host_paths
        self._node_objects = nodes
        self._registry = registry
        self._assumed = assumed
        self._looks = looks

    @abstractmethod
    def fit(self, node: Json, layout: Layout) -> NodeSetup:
        """Return what a proxy needs on this node, or raise `UnsupportedNode`."""

    def prepare(self, installation: Installation) -> None:
        if not self._looks:
            return
        layouts, setups, unsupported = self._layouts(installation), {}, {}
        for index in installation.proxy.taking_part:
            try:
                layout = layouts[index]
                setups[index] = self.fit(self._node_objects[index], layout) if layout else self._assumed
            except UnsupportedNode as error:
                unsupported[index] = str(error)
        installation.leave_out(unsupported)
        groups: dict[str, list[int]] = {}
        for index, setup in setups.items():
            groups.setdefault(repr(setup), []).append(index)
        most, *others = sorted(groups.values(), key=len, reverse=True)
        self.rules = replace(self.rules, **setups[most[0]].rules)
        variants = [
            record.Variant(indexes=group, host_paths=setups[group[0]].host_paths, rules=setups[group[0]].rules)
            for group in others
        ]
        installation.amend(self.rules, host_paths=setups[most[0]].host_paths, variants=variants)

    def _layouts(self, installation: Installation) -> dict[int, Layout | None]:
        """Return each node's layout. A run looks at a node only once."""
        known = installation.run.layouts
        keys = [(node["metadata"]["uid"], self._registry) for node in self._node_objects]
        found = self._survey(installation, [index for index, key in enumerate(keys) if key not in known])
        known.update({keys[index]: layout for index, layout in found.items() if _is_usable(layout)})
        return {index: known.get(key) or found.get(index) for index, key in enumerate(keys)}

    def _survey(self, installation: Installation, indexes: list[int]) -> dict[int, Layout]:
        """Run a pod on each node to find its layout.

        Where that fails, the proxy works as assumed or shows the cause.
        """
        if not indexes:
            return {}
        installation.cover_slow_preparation()
        ns, timeout = self.location.namespace, installation.settings.proxy_start_timeout
        with ThreadPoolExecutor(8) as pool:
            names = dict(zip(indexes, pool.map(lambda index: self._start(installation, index), indexes), strict=True))
        started = {name: index for index, name in names.items() if name}
        pods = Query(kube.PODS, ns, f"{record.FAULT_LABEL}={self.location.name}")
        with View(installation.api, pods, listener=lambda *_: installation.proxies.wake()) as view:

            def at_work() -> list[int]:
                return [started[objects.name_of(pod)] for pod in view.lists()[0] if not obstacles.problem_of(pod)]

            installation.wait(lambda: not at_work(), timeout)
            late, answers = at_work(), {started[objects.name_of(pod)]: _answer_of(pod) for pod in view.lists()[0]}
        with ThreadPoolExecutor(8) as pool:  # with no grace, since a broken node would never confirm their end
            list(pool.map(lambda name: installation.api.delete(kube.PODS.at(ns, name), gracePeriodSeconds=0), started))
        installation.leave_out(
            {
                index: f"The node {self.nodes[index]} did not start a pod within {timeout:g} s. Check its kubelet "
                "and container runtime."
                for index in late
            }
        )
        return {index: layout for index, layout in answers.items() if layout}

    def _start(self, installation: Installation, index: int) -> str | None:
        proxy, version = installation.proxy, _runtime_of(self._node_objects[index])
        capabilities = {"drop": ["ALL"], "add": ["SYS_CHROOT"]}
        container = {
            "name": "survey",
            "image": proxy.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["python3", "/addons/survey_program.py", _MOUNT, version, self._registry],
            "env": [{"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
            "resources": pod_settings.small_resources(installation.settings),
            "securityContext": pod_settings.on_a_node()
            | {"capabilities": capabilities, "readOnlyRootFilesystem": True},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": "addons", "mountPath": "/addons", "readOnly": True},
                {"name": "node", "mountPath": _MOUNT, "readOnly": True},
            ],
        }
        spec = pod_settings.shared_spec(proxy) | {
            "nodeName": self.nodes[index],
            "hostNetwork": True,  # needs no address, so it starts sooner
            "restartPolicy": "Never",
            "serviceAccountName": self.location.name,
            "automountServiceAccountToken": False,
            "containers": [container],
            "volumes": [
                {"name": "addons", **proxy_objects.sources_volume(self.location.name, proxy_objects.own_sources())},
                {"name": "node", "hostPath": {"path": "/", "type": "Directory"}},
            ],
        }
        try:
            return objects.name_of(installation.start_pod(f"-survey-{index}", spec))
        except ApiError as error:
            if error.status not in _NOT_ADMITTED:
                raise
            log.info(_ASSUMING, self.nodes[index], error)
            return None


def _is_usable(layout: Layout) -> bool:
    """Return whether a layout is worth remembering. A node that lacks `config_path` may be mended meanwhile."""
    return bool(layout.config_path)


def _answer_of(pod: Json) -> Layout | None:
    for status in objects.container_statuses(pod):
        if (ended := status["state"].get("terminated")) and ended["exitCode"] == 0 and ended.get("message"):
            return read(Layout, json.loads(ended["message"]))
    log.info(_ASSUMING, pod["spec"]["nodeName"], obstacles.problem_of(pod))
    return None
