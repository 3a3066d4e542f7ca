"""Where the sandbox's programs come from."""

import os
import platform
import re
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sandbox.programs.fetching import fetch_programs
from chaoskube_faults._sources.programs.apt import BOOKWORM_KEY, MIRROR_VARIABLE, fetch_from_debian
from support.cluster import CONTAINERD, KUBERNETES

pytestmark = pytest.mark.tools


@pytest.fixture
def mirror(tmp_path):
    """Its address, and what it was asked for. It has a release that nobody signed."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    (release := tmp_path / "mirror/dists/bookworm/Release").parent.mkdir(parents=True)
    release.write_text("Codename: bookworm\nComponents: main\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror")) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture
def configure_apt(tmp_path, monkeypatch):
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    return (tmp_path / "apt.conf").write_text


def test_an_unsigned_mirror_is_refused_whatever_the_system_allows(mirror, configure_apt, tmp_path, monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, mirror[0])
    configure_apt('Acquire::AllowInsecureRepositories "true"; Acquire::http::Proxy::127.0.0.1 "DIRECT";')
    monkeypatch.setenv("LC_ALL", "C")
    with pytest.raises(Refused, match=rf"(?s)E: The repository .* is not signed.*{MIRROR_VARIABLE}"):
        fetch_from_debian("bookworm", BOOKWORM_KEY, ["runc"], tmp_path)


def test_the_systems_proxy_is_used_and_its_sources_and_hooks_are_not(mirror, configure_apt, tmp_path, monkeypatch):
    proxy, asked = mirror
    monkeypatch.setenv(MIRROR_VARIABLE, f"{proxy}/chosen")
    (tmp_path / "sources.list").write_text(f"deb {proxy}/own noble main\n")
    configure_apt(f"""
        Acquire::http::Proxy::127.0.0.1 "{proxy}";
        Dir::Etc::SourceList "{tmp_path}/sources.list";
        APT::Update::Pre-Invoke {{"touch {tmp_path}/hooked";}};
    """)
    with pytest.raises(Refused):
        fetch_from_debian("bookworm", BOOKWORM_KEY, ["runc"], tmp_path)

    # Only a proxy is asked for a whole address.
    assert {path.partition("/dists/")[0] for path in asked} == {f"{proxy}/chosen"}
    assert not (tmp_path / "hooked").exists()


@pytest.mark.thorough
def test_a_release_that_the_key_did_not_sign_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"NO_PUBKEY|Missing key"):
        fetch_from_debian("trixie", BOOKWORM_KEY, ["runc"], tmp_path)


def test_our_key_is_debians_own():
    keys = fetch_programs(KUBERNETES, CONTAINERD).packages / "etc/apt/trusted.gpg.d"
    assert BOOKWORM_KEY.read_text() == (keys / "debian-archive-bookworm-stable.asc").read_text()


def test_the_programs_need_only_libraries_that_every_host_has():
    programs = fetch_programs(KUBERNETES, CONTAINERD)
    names = ["bin/ip", "usr/sbin/nft", "usr/sbin/xtables-legacy-multi", "usr/sbin/runc", "usr/bin/docker-registry"]
    binaries = [programs.packages / name for name in names]
    binaries += [*programs.packages.glob("usr/lib/cni/*"), *programs.containerd.glob("usr/bin/*")]
    folders = programs.packages.glob(f"**/lib/{platform.machine()}-linux-gnu")
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}
    linked = subprocess.run(["ldd", *binaries], env=environment, capture_output=True, text=True, check=False).stdout

    found = re.findall(r"\t(lib[\w-]+)\.so\S* => (.+)", linked)
    from_the_host = {name for name, path in found if not path.startswith(str(programs.packages))}
    assert from_the_host == {"libc", "libtinfo", "libz"}
