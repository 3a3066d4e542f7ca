"""With no setting from the user, a fault works on each layout or names the true cause. Each test boots a sandbox."""

import json
import tomllib

import pytest

from support.cluster import REGISTRY, eventually
from support.commands import activity, cli, experiment, read_until, run, saved, shell, start
from support.layouts import K3S_HOSTS, LAYOUTS, configuration_files, environment_of, laid_out

pytestmark = pytest.mark.own_sandbox

REFUSALS = {
    "gke": "has inline registry `mirrors`, so it reads no hosts.toml. Remove those `mirrors`, and give the node "
    "pool default-pool `registryHosts`",
    "bare": "has no registry `config_path`, so it reads no hosts.toml. In /etc/containerd/config.toml, set it",
}


def throttle(**more):
    return activity("registry.actions.throttle_registry", registry=REGISTRY, bandwidth="50MB/s", **more)


@pytest.mark.thorough
@pytest.mark.parametrize("names", ["k3s eks gke", "kind bare"])
def test_one_fault_works_on_the_layouts_that_allow_it_and_names_the_other(tmp_path, names):
    *working, refused = names.split()
    with laid_out(tmp_path, *working, refused) as cluster:
        cluster.publish(tmp_path, "shop/web")
        before, image = configuration_files(cluster), f"{REGISTRY}/shop/web:1"
        canaries = {"ns": "default", "label_selector": "app=chaoskube-canary"}
        method = [
            throttle(repositories="shop/*"),
            activity("registry.actions.start_canary", image=image, pull_only=True),
            activity("registry.probes.pulls_finish_within", limit=90, **canaries),
            activity("actions.lift_faults"),
            activity("registry.actions.evict_image", image=image),
        ]
        (fault,) = run(tmp_path, experiment(*method), env=environment_of(cluster))["faults"]
        evicted = json.loads(next(tmp_path.glob("journal-*")).read_text())["run"][-1]["output"]

        *nodes, last = [node.name for node in cluster.sandbox.nodes]
        assert (fault["targets"], fault["hits"]) == ([f"node/{node}" for node in nodes], len(nodes))
        assert evicted == {"removed": len(nodes), "nodes": [*nodes, last]}
        (note,) = fault["notes"]
        assert note.startswith(f"The fault leaves out {last}. containerd on {last} {REFUSALS[refused]}")
        assert (configuration_files(cluster), cluster.ours()) == (before, [])


@pytest.mark.thorough
def test_a_folder_that_we_made_goes_with_the_last_of_two_killed_runs_and_foreign_keys_stay(tmp_path):
    with laid_out(tmp_path, "eks", "k3s") as cluster:
        before, runners = configuration_files(cluster), []
        for name in ("first", "second"):
            path = saved(tmp_path, experiment(throttle(repositories=name), shell("sleep 300")), f"{name}.json")
            runners.append(start("run", path, env=environment_of(cluster)))
            read_until(runners[-1], "In force")
        during = configuration_files(cluster)
        (mirror,) = tomllib.loads("# Written" + during[1].partition("# Written")[2])["host"].values()
        assert [mirror["rewrite"]] == [host["rewrite"] for host in tomllib.loads(K3S_HOSTS)["host"].values()]
        for runner, faults_left in zip(runners, (1, 0), strict=True):
            assert "hosts.toml" in configuration_files(cluster)[0]
            runner.kill()
            runner.stdout.close()
            eventually(lambda: sum(title.startswith("clusterrole/") for title in cluster.ours()), faults_left)
        assert configuration_files(cluster) == before


@pytest.mark.thorough
@pytest.mark.parametrize("name", LAYOUTS)
def test_doctor_is_right(tmp_path, name):
    with laid_out(tmp_path, name) as cluster:
        before = configuration_files(cluster)
        env = environment_of(cluster) | {"CHAOSKUBE_PROXY_IMAGE": f"{REGISTRY}/mitmproxy/mitmproxy:12.3.1"}
        told = json.loads(cli("doctor", "--live", "--json", env=env, expect=1 if name in REFUSALS else 0))
        problems = {found["family"]: found["problems"] for found in told["families"] if found["required"]}
        assert len(problems) > 3
        if name in REFUSALS:
            assert REFUSALS[name] in problems.pop("registry")[0]
        assert not any(problems.values())
        assert (configuration_files(cluster), cluster.ours()) == (before, [])
