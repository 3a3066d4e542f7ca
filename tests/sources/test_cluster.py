"""What is read from a real API server, and what is named in its place."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._kube import Resource, kube
from chaoskube_faults._kube.api_versions import served_by
from chaoskube_faults._kube.client.connect import connect
from support.cluster import pod_spec

DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")


@contextmanager
def prometheuses(cluster):
    group = "monitoring.coreos.com"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Prometheus", "plural": "prometheuses"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    cluster.api.create(DEFINITIONS, {"metadata": {"name": f"prometheuses.{group}"}, "spec": spec})
    try:
        cluster.kubectl("wait", f"crd/prometheuses.{group}", "--for=condition=Established")
        yield Resource(f"{group}/v1", "prometheuses", "Prometheus")
    finally:
        cluster.kubectl("delete", f"crd/prometheuses.{group}")


def controlled_by(owner):
    reference = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [reference | {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}]


def test_operators_objects_are_named_unless_their_workloads_are_judged(cluster, ns):
    with prometheuses(cluster) as known, cluster.custom_resource() as unknown:
        cluster.workload("made")
        cluster.create(known, "alone")
        owners = controlled_by(cluster.create(known, "covered"))
        cluster.api.patch(kube.DEPLOYMENTS.at(ns, "made"), {"metadata": {"ownerReferences": owners}})
        owners = controlled_by(cluster.create(unknown, "db"))
        for name in ("db-1", "db-2"):
            metadata = {"name": name, "namespace": ns, "ownerReferences": owners}
            cluster.api.create(kube.PODS, {"metadata": metadata, "spec": pod_spec()})
        cluster.ready("made")

        for namespaces in ([ns], []):
            fleet = Fleet.in_cluster(connect(), namespaces)
            assert [found.title for found in fleet.workloads if found.ns == ns] == ["deployment/made"]
            assert {found.name for found in fleet.omissions if found.namespace == ns} == {
                "prometheus/alone",
                "thing/db",
            }


def test_each_kind_that_may_not_be_listed_is_named(cluster, ns, tmp_path, monkeypatch):
    cluster.workload()
    kinds = "deployments,daemonsets,replicasets,replicationcontrollers,pods,jobs,cronjobs,hpa,pvc"
    cluster.kubectl("create", "role", "lister", "--verb=list", f"--resource={kinds}")
    cluster.kubectl("create", "rolebinding", "lister", "--role=lister", f"--serviceaccount={ns}:default")
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    with prometheuses(cluster), monkeypatch.context() as patched:
        patched.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        fleet = Fleet.in_cluster(connect(), [ns])

    assert [found.title for found in fleet.workloads] == ["deployment/web"]
    refused = {"statefulsets.apps", "services", "poddisruptionbudgets.policy", "prometheuses.monitoring.coreos.com"}
    assert {found.name for found in fleet.omissions if found.namespace == ns} == refused
    assert "storageclasses.storage.k8s.io" in {found.name for found in fleet.omissions}


def test_the_table_of_api_versions_is_what_the_api_server_serves(cluster):
    api = cluster.api
    built_in = [item["spec"] for item in api.get("/apis/apiregistration.k8s.io/v1/apiservices")["items"]]
    custom = {item["spec"]["group"] for item in api.get(DEFINITIONS.at())["items"]}
    served = {}
    for spec in built_in:
        group = spec.get("group", "")
        if group not in custom and not spec.get("service") and ("." not in group or group.endswith(".k8s.io")):
            version = f"{group}/{spec['version']}".lstrip("/")
            served[version] = {
                found["kind"] for found in api.get(f"/{'apis' if group else 'api'}/{version}")["resources"]
            }
    table = served_by(api.get("/version")["gitVersion"].removeprefix("v"))
    table.pop("apiregistration.k8s.io/v1")  # it does not register itself
    assert served == {version: set(kinds) for version, kinds in table.items()}
