"""Every object in the input is read, named or refused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import ReadOptions, read_application, read_manifests
from support.fleets import budget, made, service, workload
from support.repositories import read_inputs

BROKEN = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: [}\n"


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(content))
    return folder


def to_apply(paths):
    return read_application(paths, ReadOptions())


def titles(*paths):
    return sorted(manifest.title for manifest in read_inputs(paths).manifests)


def test_a_file_that_cannot_be_read_is_named_and_hides_no_other(tmp_path):
    written(tmp_path, {"a.yaml": [workload("a")], "x/bad.yaml": BROKEN, "x/b.yaml": [workload("b")]})
    (tmp_path / "gone").symlink_to("nowhere")
    reading = read_inputs([tmp_path])
    assert [manifest.name for manifest in reading.manifests] == ["a", "b"]
    assert [omission.name for omission in reading.omissions] == [f"{tmp_path}/gone", f"{tmp_path}/x/bad.yaml"]
    assert "line 3" in reading.omissions[1].reason
    with pytest.raises(Refused, match="gone"):
        read_manifests(tmp_path)
    assert len(to_apply([tmp_path]).omissions) == 2
    with pytest.raises(Refused, match=r"bad\.yaml cannot be parsed"):
        to_apply([tmp_path / "x"])


def test_a_folder_that_may_not_be_opened_is_named(tmp_path):
    written(tmp_path, {"a.yaml": [workload("a")], "locked/b.yaml": [workload("b")], "c.yaml": [workload("c")]})
    for name in ("locked", "c.yaml"):
        (tmp_path / name).chmod(0)
    script = "import sys, pathlib, chaoskube_faults._sources as s\n"
    script += "print(s.read_environments([pathlib.Path(sys.argv[1])], s.ReadOptions()))"
    as_owner = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    output = subprocess.check_output([*as_owner, sys.executable, "-c", script, tmp_path], text=True)
    (tmp_path / "locked").chmod(0o700)
    assert all(f"Cannot read {tmp_path}/{name}: Permission denied" in output for name in ("locked", "c.yaml"))


def test_links_are_followed_once_even_in_a_circle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, {"k8s/own/a.yaml": [workload("a")], "real/b.yaml": [workload("b")], "c.yaml": [workload("c")]})
    for link, target in {"k8s/apps": "real", "k8s/again": "k8s/own", "real/back": "k8s", "k8s/up": "."}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    reading = read_inputs([tmp_path / "k8s"])
    assert [found.file for found in reading.manifests] == [f"{tmp_path}/k8s/apps/b.yaml", f"{tmp_path}/k8s/own/a.yaml"]
    assert (reading.omissions, reading.skipped) == ([], [f"{tmp_path}/k8s/up (a link to a folder above it)"])


def test_an_object_that_one_folder_defines_twice_must_be_the_same(tmp_path):
    files = {"a.yaml": [workload(replicas=1)], "copy.yaml": [workload(replicas=1)]}
    assert titles(written(tmp_path / "k8s", files)) == ["deployment/web"]
    written(tmp_path / "k8s", {"trial.yaml": [workload(replicas=3)]})
    for read in (read_inputs, to_apply):
        with pytest.raises(Refused, match=r"deployment/web is defined twice.*a\.yaml:1.*trial\.yaml:1"):
            read([tmp_path / "k8s"])
    assert to_apply([tmp_path / "k8s/a.yaml", tmp_path / "k8s/trial.yaml"]).manifests[-1].spec["replicas"] == 3


def test_a_shared_namespace_and_a_hooks_copy_are_no_conflict(tmp_path):
    bare, labelled, hook = made("v1", "Namespace", "shop"), made("v1", "Namespace", "shop"), workload(replicas=1)
    labelled["metadata"]["labels"] = {"mesh": "on"}
    hook["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    written(tmp_path, {"a.yaml": [bare, labelled, workload(replicas=2)], "b.yaml": [bare, hook]})
    namespace, web = read_inputs([tmp_path]).manifests
    assert (namespace.content["metadata"]["labels"], web.spec["replicas"]) == (labelled["metadata"]["labels"], 2)


def test_other_tools_files_are_skipped(tmp_path):
    others = {
        "skaffold.yaml": "apiVersion: skaffold/v4beta6\nkind: Config\nmetadata: {name: Shop}\nbuild: {}",
        "kind.yaml": "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4",
        "mkdocs.yml": "emoji: !!python/name:material.extensions.emoji.twemoji\nkey: !ENV KEY",
        "tsconfig.json": '{\n  // strict\n  "compilerOptions": {"strict": true,},\n}',
        "kubeconfig.yaml": "apiVersion: v1\nkind: Config\nclusters: []",
        "values.yaml": "kind: Deployment\nreplicas: 2",
        "datasources.yaml": "apiVersion: 1\ndatasources: []",
        "patch.json": '[{"op": "remove", "path": "/spec"}]',
        "empty.json": "",
    }
    reading = read_inputs([written(tmp_path, others | {"web.yaml": [workload()]})])
    assert (len(reading.manifests), reading.omissions, len(reading.skipped)) == (1, [], len(others))


def test_each_object_with_a_generated_name_is_read(tmp_path):
    job = workload(kind="Job") | {"metadata": {"generateName": "migrate-"}}
    written(tmp_path, {"a.yaml": [job, job], "b.yaml": [job]})
    assert titles(tmp_path / "a.yaml", tmp_path / "b.yaml") == [f"job/migrate-0000{n}" for n in (1, 2, 3)]


def test_an_alias_means_the_latest_anchor_of_its_name(tmp_path):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: &n a}\ndata: {x: *n, y: &n b, z: *n}"
    assert read_manifests(written(tmp_path, {"a.yaml": text}))[0]["data"] == {"x": "a", "y": "b", "z": "b"}


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "piped"])
@pytest.mark.parametrize("form", ["%s\n%s\n", "%s%s", "[%s, %s]"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_objects_may_follow_each_other(tmp_path, name, form, encoding):
    (tmp_path / name).write_text(form % (json.dumps(workload(), indent=2), json.dumps(service())), encoding)
    assert titles(tmp_path / name) == ["deployment/web", "service/web"]


def without(item, key):
    return {name: value for name, value in item.items() if name != key}


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        *(
            (workload() | {"apiVersion": v}, "Write apiVersion: apps/v1")
            for v in ("extensions/v1beta1", "v1", "app/v1")
        ),
        *((workload() | {"kind": kind}, "kind: Deployment") for kind in ("deployment", "Deploymnet")),
        (workload(kind="CronJob") | {"apiVersion": "batch/v1beta1"}, "no CronJob in batch/v1beta1"),
        (budget() | {"apiVersion": "policy/v1beta1"}, "Write apiVersion: policy/v1 "),
        (budget() | {"apiVersion": "policy.k8s.io/v1"}, "Write apiVersion: policy/v1 "),
        (budget() | {"kind": "PDB"}, "policy/v1 has no kind PDB"),
        (service() | {"apiVersion": "core/v1"}, "Write apiVersion: v1 "),
        (made("kafka.strimzi.io/v1", "kafka", "a"), "did you mean Kafka"),
        (made("kafka.strimzi.io", "Kafka", "a"), "a group and a version"),
        ({"spec": workload()["spec"]}, "has no apiVersion"),
        ("stray text", "is not a Kubernetes object"),
        (without(service(), "kind"), "has no kind"),
        (without(service(), "apiVersion"), "has no apiVersion"),
        (without(workload(), "metadata"), "has no metadata.name"),
        (workload("web\n::error::x"), "line break"),
        (workload(ns="shop\x1b[0m"), "cannot be printed"),
        (workload("Web"), "lower-case"),
        (workload(ns="my_shop"), "metadata.namespace"),
        (service("a.b"), "lower-case"),
        (service(7), "put it in quotes"),
    ],
)
def test_a_header_that_kubernetes_would_refuse_is_refused(tmp_path, item, cause):
    written(tmp_path, {"a.yaml": [workload("other"), item]})
    with pytest.raises(Refused, match=rf"a\.yaml:\d+: .*{cause}") as refusal:
        read_inputs([tmp_path / "a.yaml"])
    assert str(refusal.value).isprintable()


def test_headers_that_only_look_wrong_are_read(tmp_path):
    items = [
        made("rbac.authorization.k8s.io/v1", "ClusterRole", "system:Reader"),
        made("serving.knative.dev/v1", "Service", "a"),
        made("policy/v1beta1", "PodSecurityPolicy", "a"),
        made("extensions/v1beta1", "Ingress", "a"),
        made("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy", "a"),
        workload("${APP:=web}"),
    ]
    assert len(titles(written(tmp_path, {"a.yaml": items}))) == len(items)


def test_two_objects_without_a_separator_are_refused_from_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, (yaml.safe_dump(workload()) + yaml.safe_dump(service())).encode())
    os.close(writing)
    with os.fdopen(reading), pytest.raises(Refused, match="Is a --- missing"):
        read_inputs([Path(f"/dev/fd/{reading}")])
