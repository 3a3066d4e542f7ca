"""What a node's files and status say about its pulls. The expected values come from containerd's source."""

from pathlib import Path

import pytest

from chaoskube_faults._faults.activities.proxy_image import _goes_by_tag
from chaoskube_faults._inputs.images import STOCK_PROXY_DIGEST, STOCK_PROXY_IMAGE
from chaoskube_shared.registry_rules import ROUTE_CHECK
from faultproxy.registry.containerd_config import RegistrySettings, from_files
from faultproxy.registry.rewrites import original_name

OLD, NEW = '[plugins."io.containerd.grpc.v1.cri"]\n', '[plugins."io.containerd.cri.v1.images"]\n'
LIST = 'registry.config_path = "/a:/b"\n'
MIRRORS = 'registry.mirrors."docker.io".endpoint = ["https://m.test"]\n'


@pytest.mark.parametrize(
    ("version", "text", "folders"),
    [
        ((2, 0), "", []),
        ((2, 1), "", []),
        ((2, 2), "", ["/etc/containerd/certs.d:/etc/docker/certs.d"]),
        ((2, 2), NEW + "discard_unpacked_layers = true", ["/etc/containerd/certs.d", "/etc/docker/certs.d"]),
        ((2, 2), NEW + MIRRORS, []),
        ((2, 0), OLD + LIST, ["/a", "/b"]),
        ((2, 1), OLD + LIST, ["/a:/b"]),
        ((2, 1), NEW + LIST + "use_local_image_pull = true", ["/a", "/b"]),
        ((2, 1), OLD + LIST + "containerd.discard_unpacked_layers = true", ["/a", "/b"]),
    ],
)
def test_the_folders_of_containerd_2(tmp_path, version, text, folders):
    (tmp_path / "config.toml").write_text(text)
    settings = from_files(tmp_path / "config.toml", version)
    assert (list(map(str, settings.folders)), settings.inline_mirrors) == (folders, MIRRORS in text)


def test_an_import_wins_key_by_key_and_a_circle_ends(tmp_path):
    (tmp_path / "config.toml").write_text(f'imports = ["*.toml"]\n{NEW}{LIST}use_local_image_pull = true')
    (tmp_path / "more.toml").write_text(f'{NEW}registry.config_path = "/c:/d"')
    assert from_files(tmp_path / "config.toml", (2, 1)).folders == [Path("/c"), Path("/d")]


def test_of_several_folders_the_first_with_something_for_the_registry_counts(tmp_path):
    settings = RegistrySettings([tmp_path / "first", tmp_path / "second"], inline_mirrors=False)
    (tmp_path / "second/a.test").mkdir(parents=True)
    assert [settings.folder_for(registry).name for registry in ("a.test", "b.test")] == ["second", "first"]
    (tmp_path / "first/_default").mkdir(parents=True)
    assert settings.folder_for("a.test").name == "first"


@pytest.mark.parametrize(
    ("pattern", "template", "asked_for", "original"),
    [
        ("^rancher/(.*)", "mirrored/rancher/$1", "mirrored/rancher/pause", "rancher/pause"),
        ("^rancher/(.*)", "mirrored/rancher/$1", "library/nginx", "library/nginx"),
        ("(.*)", "hub/${1}", "hub/library/nginx", "library/nginx"),
        (r"^a\.b/(?P<app>[a-z]+)/(.*)$", "$2/x/$app", "web/x/shop", "a.b/shop/web"),
        ("^[a-z-]+/(.*)", "flat/$1", "flat/web", "flat/web"),  # the first part is lost
        ("^[a-z-]+/(.*)", "flat/$1", "flat/route-check", ROUTE_CHECK),
        (r"^\p{L}/(.*)", "go/$1", "go/web", "go/web"),
    ],
)
def test_a_rewritten_name_is_worked_back(pattern, template, asked_for, original):
    assert original_name(asked_for, {pattern: template}) == original


@pytest.mark.parametrize(
    ("other_name", "by_tag"),
    [(f"docker.io/mitmproxy/mitmproxy@{STOCK_PROXY_DIGEST}", False), ("docker.io/library/import-1@sha256:00", True)],
)
def test_only_a_proxy_image_that_was_loaded_by_hand_goes_by_its_tag(other_name, by_tag):
    node = {"metadata": {}, "status": {"images": [{"names": None}, {"names": [other_name, STOCK_PROXY_IMAGE]}]}}
    assert _goes_by_tag(node) is by_tag
