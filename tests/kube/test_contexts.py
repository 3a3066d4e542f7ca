"""`--context` reaches all that a run starts, where the kubeconfig's current context leads nowhere."""

import json
import os
import signal

import pytest

from chaoskube_faults._kube import kube
from support.cluster import eventually
from support.commands import activity, experiment, saved, shell, start


@pytest.mark.parametrize("by_flag", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_their_action_kubectl_and_the_watchdog_follow(cluster, ns, tmp_path, by_flag):
    elsewhere = {
        "clusters": [{"name": "elsewhere", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": "elsewhere", "context": {"cluster": "elsewhere"}}],
    }
    first = saved(tmp_path, elsewhere | {"current-context": "elsewhere" if by_flag else "sandbox"}, "first")
    fixtures = saved(tmp_path, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "scene"}}, "scene.json")
    cluster.create(kube.SECRETS, "doomed")
    content = experiment(
        activity("chaosk8s.secret.actions.delete_secret", name="doomed", ns=ns),
        shell(f"{cluster.sandbox.programs.kubectl} --cache-dir={tmp_path} -n {ns} create secret generic made")
        | {"pauses": {"after": 300}},
        control={"manifests": [fixtures.name], "ns": ns},
    )
    env = {"KUBECONFIG": os.pathsep.join([str(first), os.environ["KUBECONFIG"], ""]), "TMPDIR": str(tmp_path)}
    with start("run", saved(tmp_path, content), *["--context=sandbox"] * by_flag, env=env) as runner:
        try:
            eventually(lambda: [found["metadata"]["name"] for found in cluster.list(kube.SECRETS)], ["made", "scene"])
            first.write_text(json.dumps(elsewhere | {"current-context": "elsewhere"}))
        finally:
            runner.send_signal(signal.SIGKILL)
    eventually(cluster.ours, [])  # a scene has no proxy, so only the watchdog can remove it
    token = json.loads((cluster.sandbox.folder / "kubeconfig").read_text())["users"][0]["user"]["token"]
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and token.encode() in file.read_bytes()]
