"""The sandbox's containerd, which `TEST_CONTAINERD` chooses."""

from chaoskube_faults._kube import kube
from support.cluster import CONTAINERD


def test_the_chosen_containerd_runs_a_pod_as_written_and_in_no_cgroup_of_its_own(cluster):
    versions = [node["status"]["nodeInfo"]["containerRuntimeVersion"] for node in cluster.list(kube.NODES)]
    assert {version.startswith(f"containerd://{CONTAINERD}.") for version in versions} == {True}

    lookalike = '{"cgroupsPath":"/a","resources":{}}'
    limited = {"env": [{"name": "SETTINGS", "value": lookalike}], "resources": {"limits": {"memory": "64Mi"}}}
    cluster.pod("web", node=1, container=limited)
    (pod,) = cluster.ready()

    assert cluster.kubectl("exec", "web", "--", "sh", "-c", 'echo "$SETTINGS"') == f"{lookalike}\n"
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("//")[2]
    pid = cluster.on_node(1, f"ctr -n k8s.io tasks list | busybox grep {container}").split()[1]
    assert cluster.on_node(1, f"cat /proc/{pid}/cgroup") == cluster.on_node(1, "cat /proc/self/cgroup")
    assert container[:12] not in cluster.on_node(1, "cat /proc/keys")  # a user may have only 200


def test_no_two_nodes_share_a_socket(cluster):
    """Two runtimes that start together would race for it, and one would stop."""
    listing = "busybox stat -c '%d %i %n' /run/*/*.sock"
    first, second = (set(cluster.on_node(number, listing).splitlines()) for number in (1, 2))
    assert first
    assert not first & second
