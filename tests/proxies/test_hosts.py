"""hosts.toml: read as containerd reads it, and restored whatever the order and wherever a kill falls."""

import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultproxy.registry import chain, folder
from faultproxy.registry.hosts import own_folder, read_upstreams

MIRRORED = b'server = "https://a.test"\r\n[host."m.test/cache"]\r\ncapabilities = ["pull"] # \xc3\xa9'
LAYOUTS = [{}, {"_default/hosts.toml": MIRRORED}, {"a.test/hosts.toml": MIRRORED}, {"a.test/ca.crt": b"pem"}]


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)
        (root / name).chmod(0o640)
    return snapshot(root)


def snapshot(root):
    return {
        str(path.relative_to(root)): (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def join(root, number, base=None):
    link = chain.Chain(root, "a.test", f"fault-{number}", base)
    upstreams = link.upstreams()
    link.join(upstreams, [1000 + number] * len(upstreams))
    return link


@pytest.mark.parametrize(
    ("registry", "text", "roots"),
    [
        ("docker.io", "", ["https://registry-1.docker.io/v2"]),
        ("localhost:5000", "", ["http://localhost:5000/v2"]),
        (
            "a.test",
            '[host."z.test"]\n[host."http://b.test/v2/"]',
            ["https://z.test/v2", "http://b.test/v2", "https://a.test/v2"],
        ),
        ("a.test", 'server = "b.test/cache"', ["https://b.test/cache/v2"]),
        ("a.test", 'server = "b.test/v2/hub"\noverride_path = true', ["https://b.test/v2/hub"]),
    ],
)
def test_hosts_and_their_order(tmp_path, registry, text, roots):
    (tmp_path / "hosts.toml").write_text(text)
    assert [upstream.origin + upstream.root for upstream in read_upstreams(tmp_path, registry)] == roots


def test_the_default_server_has_every_capability_and_takes_the_files_certificates(tmp_path):
    (tmp_path / "hosts.toml").write_text('capabilities = ["push"]\nca = ["a", "/b"]\nclient = [["c", "k"]]')
    (server,) = read_upstreams(tmp_path, "a.test")
    assert (server.capabilities, server.authorities) == (None, [f"{tmp_path}/a", "/b"])
    assert server.client == [f"{tmp_path}/c", f"{tmp_path}/k"]


def test_a_ports_folder_has_two_spellings(tmp_path):
    assert own_folder(tmp_path, "a.test:5000").name == "a.test:5000"
    (tmp_path / "a.test_5000_").mkdir()
    assert own_folder(tmp_path, "a.test:5000").name == "a.test_5000_"


@given(st.sampled_from(LAYOUTS), st.permutations(range(4)))
def test_faults_leave_in_any_order_and_no_host_ever_bypasses_them(files, order):
    with tempfile.TemporaryDirectory() as scratch:
        before = lay_out(root := Path(scratch), files)
        links = {number: join(root, number) for number in range(4)}
        for number in order:
            hosts = tomllib.loads((root / "a.test/hosts.toml").read_text())
            assert {hosts["server"], *hosts["host"]} == {f"http://127.0.0.1:{1000 + max(links)}"}
            assert [(link.next_ports() or [None])[0] for link in links.values()][1:] == [1000 + n for n in links][:-1]
            assert links.pop(number).leave() == []
        assert snapshot(root) == before


@pytest.mark.parametrize(("files", "absent"), [*((files, "") for files in LAYOUTS), ({}, "certs.d:/etc/docker")])
def test_a_successor_restores_the_files_after_a_kill_at_any_line(tmp_path, files, absent):
    (root := tmp_path / "root").mkdir()
    before, moments = lay_out(root, files), []

    def copy_the_disk(frame, *_):
        if frame.f_code.co_filename not in (chain.__file__, folder.__file__):
            return None
        moments.append(shutil.copytree(root, tmp_path / str(len(moments))))
        return copy_the_disk

    sys.settrace(copy_the_disk)
    try:
        join(root / absent, 0, root).leave()
    finally:
        sys.settrace(None)
    assert len(moments) > 50
    for moment in moments:
        assert chain.Chain(moment / absent, "a.test", "fault-0", moment).leave() == []
        assert snapshot(moment) == before


def test_a_folder_that_we_made_goes_with_the_last_fault_unless_someone_has_put_a_file_there(tmp_path):
    root = tmp_path / "certs.d"
    first = join(root, 0, folder.base_of(root))
    second = join(root, 1, folder.base_of(root))
    first.leave()
    assert second.is_in_place()
    second.leave()
    assert snapshot(tmp_path) == {}

    link = join(root, 2, tmp_path)
    lay_out(root, {"b.test/hosts.toml": b"[host]"})
    link.leave()
    assert [path.name for path in root.iterdir()] == ["b.test"]


def test_what_we_do_not_own_stays_in_force(tmp_path):
    text = """
        dial_timeout = "200ms"
        [rewrite]
        '^é\\.io/(.*)' = 'a"b/$1'
        [host."m.test"]
        ca = "ca.pem"
        future = [1, {on = true}]
        rewrite = {"(.*)" = "hub/$1"}
    """
    lay_out(tmp_path, {"a.test/hosts.toml": text.encode()})
    join(tmp_path, 0)
    written, original = tomllib.loads((tmp_path / "a.test/hosts.toml").read_text()), tomllib.loads(text)
    assert (written["dial_timeout"], written["rewrite"]) == ("200ms", original["rewrite"])
    assert list(written["host"].values()) == [{"future": [1, {"on": True}], "rewrite": {"(.*)": "hub/$1"}}]


def test_a_rewrite_by_someone_else_is_kept(tmp_path):
    lay_out(tmp_path, LAYOUTS[2])
    link = join(tmp_path, 0)
    theirs = lay_out(tmp_path, {"a.test/hosts.toml": b"[host]"})["a.test/hosts.toml"]
    assert not link.is_in_place()
    assert "that version was kept" in link.leave()[0]
    assert list(snapshot(tmp_path / "a.test").values()) == [theirs]
