"""The reader, on what needs neither helm nor kustomize."""

import os
import threading
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources.files import MAX_OBJECTS
from support.repositories import read_inputs

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: %s\n"
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: %s\n"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_folder_is_read_at_any_depth_and_each_object_keeps_its_place(tmp_path):
    listed = "kind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n"
    files = {"top.yaml": f"{MAP % 'a'}---\n{MAP % 'b'}", "x/y/list.yml": listed, "x/values.yaml": "replicas: 1"}
    reading = read_inputs([written(tmp_path, files | {".git/hidden.yaml": MAP % "no"})])
    places = {manifest.name: manifest.place.removeprefix(f"{tmp_path}/") for manifest in reading.manifests}
    assert places == {"a": "top.yaml:1", "b": "top.yaml:5", "c": "x/y/list.yml:3"}
    assert reading.skipped == [f"{tmp_path}/x/values.yaml (no Kubernetes object)"]


def test_a_pipe_is_read_once_and_may_repeat_a_key_as_templates_do(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(MAP % "a" + "data: {sign: x, sign: =}",)).start()
    for _ in range(2):
        assert read_inputs([pipe]).manifests[0].content["data"] == {"sign": "="}


def test_an_export_loses_what_its_cluster_made(tmp_path):
    def exported(kind, name, owner=None, api_version="v1", **spec):
        owners = [owner] if owner else []
        metadata = {"name": name, "uid": name, "resourceVersion": "7", "ownerReferences": owners}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": {}}

    template = {"spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    items = [
        exported("Deployment", "web", {"apiVersion": "example.test/v1", "uid": "shop"}, "apps/v1", **spec),
        exported("ReplicaSet", "web-1", {"apiVersion": "apps/v1", "uid": "web"}, "apps/v1", **spec),
        exported("Shop", "shop", api_version="example.test/v1"),
        exported("Service", "kubernetes"),
        exported("Service", "front", clusterIP="172.20.0.9", type="ClusterIP"),
        exported("Service", "headless", clusterIP="None"),
    ]
    reading = read_inputs([written(tmp_path, {"a.yaml": yaml.safe_dump({"kind": "List", "items": items})})])
    assert [m.content["metadata"] for m in reading.manifests] == [
        {"name": n} for n in ("web", "shop", "front", "headless")
    ]
    assert [manifest.spec for manifest in reading.manifests[2:]] == [{"type": "ClusterIP"}, {"clusterIP": "None"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "holds no Kubernetes object"),
        ("apiVersion: v1\nkind: Pod", r"a\.yaml:1: the object has no metadata.name"),
        (POD % "{containers: {name: a}}", r"a\.yaml:1: pod/web is not valid: spec\.containers must be a list"),
        (POD % "{containers: [{name: a, image: }]}", r"containers\.0\.image is missing"),
        (SECRET % "[open-sesame]", r"secret/db is not valid: stringData\.password must be text"),
        (SECRET % "*open-sesame", "put the value in quotes.*line 5"),
        (SECRET % "!open-sesame", "put the value in quotes.*line 5"),
        (SECRET % "!!int open-sesame", "does not fit its type: line 5"),
        (SECRET % "!!bool open-sesame", "does not fit its type: line 5"),
        (SECRET % "{{ open-sesame }}", "template.*line 5"),
        ("kind: A\n---\n" * (MAX_OBJECTS + 1), "more than the limit"),
        ("[" * 100_000, "cannot be parsed"),
    ],
    ids=range(12),
)
def test_bad_manifests_are_refused_with_their_place_and_no_secret(tmp_path, text, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        read_inputs([written(tmp_path, {"a.yaml": text}) / "a.yaml"])
    assert "open-sesame" not in str(refusal.value)


def test_inputs_that_make_no_sense_are_refused(tmp_path):
    with pytest.raises(Refused, match="--values is for a Helm chart"):
        read_inputs([written(tmp_path, {"a.yaml": MAP % "a"})], [tmp_path / "a.yaml"])
    with pytest.raises(Refused, match="only once"):
        read_inputs([Path("-")], [Path("-")])
    with pytest.raises(Refused, match="No such file"):
        read_inputs([tmp_path / "absent"])
