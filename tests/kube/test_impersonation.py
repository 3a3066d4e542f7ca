"""A kubeconfig's impersonation, judged by what the API server says and allows."""

import json
import os
import signal
import socket
from pathlib import Path

import chaosk8s
import pytest
from chaosk8s.pod.actions import exec_in_pods
from kubernetes.client import ApiException, AuthenticationV1Api

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import ApiError, kube
from chaoskube_faults._kube.client.connect import connect
from support.cluster import eventually
from support.commands import activity, cli, experiment, saved, shell, start

JANE = {
    "as": "jané@example.test",
    "as-uid": "1234",
    "as-groups": ["cn=readers,ou=teams", "on call"],
    "as-user-extra": {"example.test/scopes": ["read", "write"]},
}


@pytest.fixture
def use(cluster, tmp_path):
    """Points KUBECONFIG at a copy of the sandbox's, whose user also has these fields."""

    def write(fields):
        config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
        config["users"][0]["user"] |= fields
        monkeypatch.setenv("KUBECONFIG", str(saved(tmp_path, config, "kubeconfig")))

    with pytest.MonkeyPatch.context() as monkeypatch:  # undone before the cluster's fixture cleans up
        yield write


def test_both_clients_are_who_the_kubeconfig_says(cluster, use):
    use(JANE)
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}

    ours = connect().request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    theirs = AuthenticationV1Api(chaosk8s.create_k8s_api_client()).create_self_subject_review(review)

    jane = {"username": JANE["as"], "uid": "1234", "extra": JANE["as-user-extra"]}
    jane["groups"] = [*JANE["as-groups"], "system:authenticated"]
    assert ours["status"]["userInfo"] == theirs.status.user_info.to_dict() == jane


def test_an_administrator_has_only_the_rights_of_the_groups_even_over_a_websocket(cluster, ns, use):
    def run_in_the_pod():
        return exec_in_pods("echo inside", "app=web", ns=ns, container_name=pod["spec"]["containers"][0]["name"])

    pod = cluster.pod("web")
    cluster.kubectl("create", "role", "list", "--verb=list", "--resource=pods")
    cluster.kubectl("create", "rolebinding", "list", "--role=list", f"--group={JANE['as-groups'][0]}")
    cluster.ready()
    use(JANE)

    assert len(connect().get(kube.PODS.at(ns))["items"]) == 1
    with pytest.raises(ApiError, match="cannot list resource"):
        connect().get(kube.SECRETS.at(ns))
    with pytest.raises(ApiException, match=r"403 Forbidden.*example\.test"):
        run_in_the_pod()

    cluster.kubectl("create", "role", "exec", "--verb=get,create", "--resource=pods/exec")
    cluster.kubectl("create", "rolebinding", "exec", "--role=exec", f"--group={JANE['as-groups'][1]}")
    assert run_in_the_pod()[0]["stdout"] == "inside\n"


@pytest.fixture
def impersonator(cluster, ns):
    """The token of an account that may do nothing but impersonate."""
    cluster.kubectl("create", "clusterrole", ns, "--verb=impersonate", "--resource=users,groups")
    cluster.kubectl("create", "clusterrolebinding", ns, f"--clusterrole={ns}", f"--serviceaccount={ns}:default")
    yield cluster.kubectl("create", "token", "default").strip()
    cluster.kubectl("delete", "clusterrole,clusterrolebinding", ns)


def test_a_run_their_action_and_the_watchdog_impersonate(cluster, ns, tmp_path, use, impersonator):
    use({"token": impersonator, "as": "jane", "as-groups": ["readers", "system:masters"]})
    fixture = saved(tmp_path, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "fixture"}}, "fixture.json")
    cluster.create(kube.SECRETS, "doomed")
    content = experiment(
        activity("chaosk8s.secret.actions.delete_secret", name="doomed", ns=ns),
        shell("true") | {"pauses": {"after": 300}},
        control={"manifests": [fixture.name], "ns": ns},
    )
    with start("run", saved(tmp_path, content)) as runner:
        try:
            eventually(lambda: [found["metadata"]["name"] for found in cluster.list(kube.SECRETS)], ["fixture"])
            status = json.loads(cli("status", "--json"))
        finally:
            runner.send_signal(signal.SIGKILL)

    (record,) = status["faults"] + status["runs"]
    assert record["started_by"].endswith(" as jane")
    eventually(cluster.ours, [])  # a fixture has no proxy, so only the watchdog can remove it


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@pytest.mark.tools
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"as-groups": ["readers"]}, "but no `as`"),
        ({"as": "jane", "as-groups": "readers"}, "`as-groups` a list"),
        ({"as": "jane", "as-user-extra": ["scopes"]}, "`as-user-extra` a mapping"),
        ({"as": "jane\nImpersonate-Group: system:masters"}, "one line of text"),
        ({"as": " "}, "one line of text"),
    ],
)
def test_what_cannot_be_sent_is_refused(tmp_path, monkeypatch, closed_port, fields, message):
    config = {
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{closed_port}"}}],
        "users": [{"name": "a", "user": fields}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    }
    monkeypatch.setenv("KUBECONFIG", str(saved(tmp_path, config)))
    with pytest.raises(Refused, match=message):
        connect({"KUBERNETES_CONTEXT": "a"})
