"""Fetching from the system's own apt sources, which here are a folder of three small packages."""

import hashlib
import subprocess

import pytest

from chaoskube_faults._sources.programs.apt import fetch_from_system

pytestmark = pytest.mark.tools

DEPENDS = {"browser": "browser-common, libc6", "browser-common": "libc6", "libc6": ""}


def control_of(name):
    fields = {"Package": name, "Version": "1", "Architecture": "all", "Maintainer": "test", "Description": name}
    return "".join(f"{key}: {value}\n" for key, value in (fields | {"Depends": DEPENDS[name]}).items() if value)


def published(repository, name):
    """Builds a package whose one file has its name, and returns its entry for the index."""
    (tree := repository / name).joinpath("DEBIAN").mkdir(0o755, parents=True)
    (tree / "DEBIAN/control").write_text(control_of(name))
    (tree / name).touch()
    subprocess.run(["dpkg-deb", "--build", tree, package := repository / f"{name}.deb"], check=True)
    digest = hashlib.sha256(package.read_bytes()).hexdigest()
    return f"{control_of(name)}Filename: {package.name}\nSize: {package.stat().st_size}\nSHA256: {digest}\n"


@pytest.mark.parametrize("installed", [[], ["libc6", "browser-common"], list(DEPENDS)])
def test_the_same_files_are_fetched_whatever_is_installed(tmp_path, monkeypatch, installed):
    repository = tmp_path / "repository"
    index = "\n".join([published(repository, name) for name in DEPENDS])
    (repository / "Packages").write_text(index)
    (tmp_path / "sources.list").write_text(f"deb [trusted=yes] copy:{repository} ./\n")
    (tmp_path / "status").write_text("".join(f"{control_of(n)}Status: install ok installed\n\n" for n in installed))
    (tmp_path / "apt.conf").write_text(f"""
        Dir::Etc::SourceList "{tmp_path}/sources.list";
        Dir::Etc::SourceParts "/dev/null";
        Dir::State::status "{tmp_path}/status";
    """)
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))

    fetch_from_system(["browser"], folder := tmp_path / "fetched")

    assert sorted(file.name for file in folder.iterdir()) == ["browser", "browser-common"]
