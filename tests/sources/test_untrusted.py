"""A repository cannot make the audit read outside it, run a program or fetch. Only --fetch fetches."""

import base64
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import ReadOptions, read_environments, renderers
from chaoskube_faults._sources.programs import find_program
from support.repositories import (
    application,
    chart,
    deployment,
    flux_kustomization,
    flux_source,
    git_repository,
    helm_release,
    read_inputs,
    reasons_in,
    replicas_in,
    written,
)

pytestmark = pytest.mark.tools
HERE = [Path()]


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    """A repository with one workload, beside files that are not its own. Its cache and helm's settings are new."""
    programs = [str(Path(find_program(name)).parent) for name in ("helm", "kustomize")]
    monkeypatch.setenv("PATH", ":".join(programs), prepend=":")
    for name in ("XDG_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_CACHE_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    outside = {"outside/a.yaml": deployment("sesame"), "values.yaml": {"image": "sesame"}}
    written(tmp_path, outside | chart("outside/chart", "sesame") | {"repo/own/web.yaml": deployment("own")})
    monkeypatch.chdir(git_repository(tmp_path / "repo"))
    Path(".git/token").write_text("sesame")


@pytest.fixture
def server():
    """Serves `files` on loopback, and keeps the paths that were asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            content, kind = served.files.get(self.path, (b"", None))
            is_allowed = served.login in (None, self.headers.get("Authorization"))
            self.send_response(401 if not is_allowed else 200 if kind else 404)
            self.send_header("WWW-Authenticate", 'Basic realm="charts"')
            self.send_header("Content-Type", kind or "text/plain")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Docker-Content-Digest", digest_of(content))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.asked, served.login = {}, [], None
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.05,)).start()
        yield served
        served.shutdown()


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def packed(folder, version):
    written(folder, chart("web", version=version))
    return Path(shutil.make_archive(folder / "web", "gztar", folder, "web")).read_bytes()


def publish(server, folder, *versions):
    entries = [{"apiVersion": "v2", "name": "web", "version": one, "urls": [f"web-{one}.tgz"]} for one in versions]
    server.files["/index.yaml"] = (
        yaml.safe_dump({"apiVersion": "v1", "entries": {"web": entries}}).encode(),
        "text/yaml",
    )
    server.files |= {f"/web-{one}.tgz": (packed(folder, one), "application/gzip") for one in versions}


def images_in(reading):
    return {one.name: one.containers[0]["image"] for one in reading.manifests if one.release}


def kustomized(**settings):
    return {"app/kustomization.yaml": settings}


def built_in(kind, **fields):
    return json.dumps({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "a"}, **fields})


OUTSIDE = {
    "resource": kustomized(resources=["../../outside/a.yaml"]),
    "key in another case": kustomized(ReSources=["../../outside/a.yaml"]),
    "git's folder": kustomized(configMapGenerator=[{"name": "a", "Files": ["../.git/token"]}]),
    "built-in generator": kustomized(generators=[built_in("ConfigMapGenerator", files=["../../values.yaml"])]),
    "chart home": kustomized(helmGlobals={"chartHome": "../../outside"}, helmCharts=[{"name": "chart"}]),
    "Flux path": {"a.yaml": flux_kustomization("a", "../outside")},
    "Flux chart": {"a.yaml": helm_release("a", "../outside/chart")},
    "Argo CD path": {"a.yaml": application("a", {"path": "../outside"})},
    "values": chart("c") | {"a.yaml": application("a", {"path": "c", "helm": {"valueFiles": ["../../values.yaml"]}})},
    "dependency": chart(
        "c", dependencies=[{"name": "sesame", "version": "1.0.0", "repository": "file://../../outside/chart"}]
    ),
}


@pytest.mark.parametrize("files", OUTSIDE.values(), ids=OUTSIDE)
def test_a_path_that_leads_outside_is_named_and_not_read(files):
    written(Path(), files)
    readings = read_environments(HERE, ReadOptions())
    assert "sesame" not in str([one.content for reading in readings for one in reading.manifests])
    assert "leads outside" in str([reading.omissions for reading in readings])


@pytest.mark.parametrize("link", ["b.yaml", "app/web.yaml", "c/templates/b.yaml", "c/files"])
def test_a_link_that_leads_outside_is_named_and_not_read(tmp_path, link):
    written(Path(), chart("c") | kustomized(resources=["web.yaml"] if "app" in link else [], namePrefix="a-"))
    Path(link).symlink_to(tmp_path / ("outside/a.yaml" if link.endswith("yaml") else "outside"))
    reading = read_inputs(HERE)
    assert "sesame" not in str(reading.manifests)
    assert "leads outside" in str(reading.omissions)


def test_a_given_path_that_the_repository_links_elsewhere_is_refused(tmp_path):
    Path("k8s").symlink_to(tmp_path / "outside")
    with pytest.raises(Refused, match="k8s is a link that leads out"):
        read_inputs([Path("k8s")])


def test_no_plugin_is_run_and_a_built_in_transformer_is(tmp_path):
    written(Path(), {"app/run.sh": f"#!/bin/sh\ntouch {tmp_path}/ran\n", "app/web.yaml": deployment()})
    Path("app/run.sh").chmod(0o755)
    function = {"name": "own", "annotations": {"config.kubernetes.io/function": "exec: {path: ./run.sh}"}}
    plugin = {"apiVersion": "example.test/v1", "kind": "Maker", "metadata": function}
    prefix = built_in("PrefixTransformer", prefix="our-", fieldSpecs=[{"path": "metadata/name"}])
    files = kustomized(resources=["web.yaml"], generators=["plugin.yaml"], transformers=[prefix])
    reading = read_inputs([written(Path(), files | {"app/plugin.yaml": plugin}) / "app"])
    assert (replicas_in(reading), list(reasons_in(reading))) == ({"default/our-web": 1}, ["maker/own"])
    assert not (tmp_path / "ran").exists()


def test_a_kustomization_that_doubles_at_each_level_is_refused():
    levels = {f"k{n}/kustomization.yaml": {"resources": [f"../k{n + 1}"] * 2} for n in range(30)}
    written(Path(), levels | {"k30/kustomization.yaml": {"namePrefix": "a"}})
    with pytest.raises(Refused, match="more than 2000 kustomizations"):
        read_inputs([Path("k0")])


def test_nothing_is_fetched_without_fetch(server, tmp_path):
    publish(server, tmp_path, "1.0.0")
    server.files["/base.yaml"] = deployment("remote").encode(), "text/yaml"
    files = kustomized(resources=[f"{server.url}/base.yaml"], helmCharts=[{"name": "web", "repo": server.url}])
    files |= chart("c", "c", dependencies=[{"name": "web", "version": "1.0.0", "repository": server.url}])
    files["c/values.schema.json"] = json.dumps({"$ref": f"{server.url}/schema.json"})
    files["release.yaml"] = [
        flux_source("HelmRepository", "flux-system", server.url),
        helm_release("a", "web", "HelmRepository"),
    ]
    reading = read_inputs([written(Path(), files)])
    assert (server.asked, ["--fetch" in one.reason for one in reading.omissions]) == ([], [True] * 4)
    reading = read_inputs(HERE, fetch=True)
    assert {one.name for one in reading.manifests if one.pod} == {
        "own",
        "remote",
        "release-name-web",
        "c-c",
        "c-web",
        "a-web",
    }
    assert "/schema.json" not in server.asked


def test_fetch_uses_helms_credentials_keeps_a_version_and_looks_up_a_range(server, tmp_path):
    server.login = f"Basic {base64.b64encode(b'me:sesame').decode()}"
    publish(server, tmp_path, "1.0.0")
    releases = [helm_release(name, "web", "HelmRepository", one) for name, one in [("a", "1.0.0"), ("b", "1.x")]]
    written(Path(), {"all.yaml": [flux_source("HelmRepository", "flux-system", server.url), *releases]})
    assert "401" in reasons_in(read_inputs(HERE, fetch=True))["helmrelease/a"]
    renderers.run("helm", ["repo", "add", "ours", server.url, "--username=me", "--password=sesame"])
    assert set(images_in(read_inputs(HERE, fetch=True)).values()) == {"example.test/web:1.0.0"}
    publish(server, tmp_path, "1.0.0", "1.1.0")
    server.asked.clear()
    assert images_in(read_inputs(HERE, fetch=True)) == {
        "a-web": "example.test/web:1.0.0",
        "b-web": "example.test/web:1.1.0",
    }
    assert "/web-1.0.0.tgz" not in server.asked


def test_fetch_pulls_from_an_oci_registry(server, tmp_path):
    def blob(content, kind):
        server.files[f"/v2/charts/web/blobs/{digest_of(content)}"] = content, kind
        return {"mediaType": kind, "digest": digest_of(content), "size": len(content)}

    kind = "application/vnd.oci.image.manifest.v1+json"
    config = blob(
        b'{"name": "web", "version": "1.0.0", "apiVersion": "v2"}', "application/vnd.cncf.helm.config.v1+json"
    )
    layer = blob(packed(tmp_path, "1.0.0"), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
    manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}).encode()
    server.files |= {f"/v2/charts/web/manifests/{name}": (manifest, kind) for name in ("1.0.0", digest_of(manifest))}
    url = server.url.replace("http", "oci") + "/charts/web"
    source = flux_source("OCIRepository", "web", url, "shop", ref={"tag": "1.0.0"}, insecure=True)
    written(Path(), {"all.yaml": [source, helm_release("a", chartRef={"kind": "OCIRepository", "name": "web"})]})
    reading = read_inputs(HERE, fetch=True)
    assert (images_in(reading), reading.omissions) == ({"a-web": "example.test/web:1.0.0"}, [])
