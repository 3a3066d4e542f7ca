"""`--apply` and `--images`, through the command. Each test boots a sandbox of its own."""

import base64
import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._sandbox.images.building import ARCHITECTURE, OCI, digest_of
from support.archives import oci_archive, saved_image, unique_image
from support.cluster import REGISTRY, VERSIONS, eventually
from support.commands import cli, experiment, saved, shell, start
from support.servers import http_server

pytestmark = pytest.mark.own_sandbox

DEMANDING = Path(__file__).with_name("demanding.yaml")
SMALL = (*VERSIONS, "--nodes", 1)


@contextmanager
def standing(folder, *options, env=()):
    """Yields what `sandbox up` said, and a kubectl for it."""
    env = {"XDG_STATE_HOME": str(folder), **dict(env)}
    said = cli("sandbox", "up", *options, env=env)
    home = Path(re.search("KUBECONFIG=(.+)", said)[1]).parent

    def kubectl(*arguments):
        command = [home / "bin/kubectl", f"--kubeconfig={home}/kubeconfig", f"--cache-dir={folder}/cache", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.stdout if done.returncode == 0 else f"failed: {done.stdout}{done.stderr}"

    try:
        yield said, kubectl
    finally:
        cli("sandbox", "down", env=env)


def pod(name, image, **fields):
    spec = {"containers": [{"name": "main", "image": image}], **fields}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.mark.thorough
def test_a_demanding_application_runs_on_stand_ins(tmp_path):
    options = (*VERSIONS, "--images", "stand-in", "--apply", DEMANDING)
    with standing(tmp_path, *options) as (said, kubectl):
        assert "All workloads are Ready (2)" in said
        for word in ["secret/database", "storageclass/gp3", "pool", "ServiceMonitor", "job/wipe", "cpu requests"]:
            assert said.count(word) == 1
        assert kubectl("get", "jobs", "-ojsonpath={.items[*].status.succeeded}") == "1"
        assert "first" in kubectl("get", "widgets", "-n", "shop")
        assert "created" in kubectl("create", "configmap", "passes-the-webhook")
        api = json.loads(kubectl("get", "pods", "-n", "shop", "-ojson"))["items"][0]
        written = re.findall(r"image: (images.*)", DEMANDING.read_text())
        assert api["metadata"]["annotations"]["chaoskube-faults/stand-ins"] == ",".join(written)
        assert re.fullmatch(r"images.example.test/shop/migrate@sha256:\w+", api["spec"]["initContainers"][0]["image"])

        def fetch(url):
            return kubectl("exec", "db-0", "--", "timeout", "3", "wget", "-qO-", url)

        for url in ["api.shop:8000/any/path", "api.shop.svc.cluster.local:443", "db-0.db:5432"]:
            eventually(lambda url=url: fetch(f"http://{url}"), '{"stand-in": true}\n')
        assert "NXDOMAIN" in kubectl("exec", "db-0", "--", "nslookup", "outside.invalid", "kube-dns.kube-system")

        began = time.monotonic()
        kubectl("delete", "pod", "-n", "shop", api["metadata"]["name"])
        assert 3 <= time.monotonic() - began < 30, (
            "the hook's wait is kept, and SIGTERM ends it before its grace period"
        )

        exported = kubectl("get", "all,pvc,configmaps", "-oyaml")
    # What one cluster prints runs in another, also from a pipe that `run` must not read a second time.
    check = saved(tmp_path, experiment(shell("kubectl get pods -oname > pods")))
    again = start(
        "run", "--sandbox", *SMALL, "--images=stand-in", "--apply=-", check, stdin=subprocess.PIPE, cwd=tmp_path
    )
    assert "All workloads are Ready (1)" in again.communicate(exported)[0]
    assert (tmp_path / "pods").read_text().count("pod/") == 2


def test_what_cannot_get_ready_is_named_and_the_command_still_runs(tmp_path):
    crashing = pod("crashing", f"{REGISTRY}/web:1", restartPolicy="Never")
    crashing["spec"]["containers"][0]["command"] = ["sh", "-c", "exit 7"]
    objects = [pod("lacking", "images.example.test/absent:1"), crashing, pod("sound", f"{REGISTRY}/web:1")]
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(objects))

    said = cli("sandbox", "exec", *SMALL, "--apply", tmp_path, "echo", "it ran")

    assert re.search(r"lacks these images.*\n  images.example.test/absent:1\n.*--images pull", said)
    assert "pod/lacking in default: the image images.example.test/absent:1 is missing" in said
    assert "pod/crashing in default: its container main exits with 7" in said
    assert "pod/sound" not in said
    assert said.endswith("it ran\n")


def test_a_refused_secret_is_named_without_its_value(tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "open-sesame!"}}
    (tmp_path / "secret.yaml").write_text(yaml.safe_dump(secret))
    said = cli("sandbox", "exec", *SMALL, "--apply", tmp_path, "true", expect=2)
    assert f"Cannot apply secret/db from {tmp_path}/secret.yaml:1" in said
    assert "open-sesame" not in said


def test_images_are_pulled_once_with_docker_credentials_and_digests_hold(tmp_path):
    digest = unique_image(blobs := tmp_path / "remote")
    platform = {"os": "linux", "architecture": ARCHITECTURE}
    entry = {"mediaType": f"{OCI}.manifest.v1+json", "digest": digest, "size": (blobs / digest).stat().st_size}
    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": [entry | {"platform": platform}]}
    top = digest_of(content := json.dumps(index).encode())
    (blobs / top).write_bytes(content)
    login, downloads = base64.b64encode(b"user:open-sesame").decode(), []

    def registry(request):
        if request.headers["Authorization"] != f"Basic {login}":
            return 401, {"WWW-Authenticate": 'Basic realm="test"'}, b""
        if not (name := request.path.rpartition("/")[2]):
            return 200, {}, b""
        body = (blobs / (top if name == "1" else name)).read_bytes()
        if "/blobs/" in request.path:
            downloads.append(name)
            return 200, {}, body
        return 200, {"Content-Type": json.loads(body)["mediaType"], "Docker-Content-Digest": digest_of(body)}, body

    with http_server(registry) as host:
        (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": login}}}))
        objects = [pod("by-tag", f"{host}/team/app:1"), pod("by-digest", f"{host}/team/other@{top}")]
        (manifests := tmp_path / "pods.yaml").write_text(yaml.safe_dump_all(objects))
        options = (*SMALL, "--images", "pull", "--apply", manifests)
        with standing(tmp_path, *options, env={"DOCKER_CONFIG": str(tmp_path)}) as (said, kubectl):
            assert "All workloads are Ready (2)" in said
            assert login not in said
            assert len(downloads) == len(set(downloads)) == 2  # its config and its layer

            home = {"XDG_STATE_HOME": str(tmp_path)}
            pinned = f"images.example.test/pinned@{digest}"
            other = saved_image(tmp_path / "other.tar", "other:1")
            assert "does not hold" in cli("sandbox", "load", other, "--as", pinned, env=home, expect=2)
            cli("sandbox", "load", oci_archive(tmp_path / "oci.tar", blobs, top), "--as", pinned, env=home)
            kubectl("run", "pinned", "--image", pinned, "--image-pull-policy=Always")
            assert "condition met" in kubectl("wait", "pod/pinned", "--for=condition=Ready", "--timeout=1m")


def test_what_will_not_run_is_named_and_a_later_path_replaces_an_object(tmp_path):
    def settings(mode):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"mode": mode}}

    kafka = {"apiVersion": "kafka.strimzi.io/v1", "kind": "Kafka", "metadata": {"name": "events"}}
    generated = settings("any") | {"metadata": {"generateName": "extra-"}}
    (tmp_path / "app/old").mkdir(parents=True)
    (tmp_path / "app/all.yaml").write_text(yaml.safe_dump_all([settings("first"), kafka, generated]))
    (tmp_path / "app/old/web.yaml").write_text("kind: Deployment\nspec: [")
    (tmp_path / "later.yaml").write_text(yaml.safe_dump(settings("second")))
    paths = ("--apply", tmp_path / "app", "--apply", tmp_path / "later.yaml")
    shown = ("configmap/extra-00001", "configmap/settings", "-ojsonpath={.items[*].data.mode}")

    said = cli("sandbox", "exec", *SMALL, *paths, "--", "kubectl", "get", *shown)

    assert re.search(r"will not run:\n  \S+/old/web.yaml cannot be parsed.*\n  kafka/events from", said)
    assert "a later path defines again: configmap/settings" in said
    assert said.endswith("any second")
