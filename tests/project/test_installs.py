"""Each way to install, outside the checkout. None puts `chaos` or `mitmdump` on PATH."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from chaoskube_faults._sources.programs import cache_folder
from support.cluster import VERSIONS
from support.commands import BIN, ROOT
from support.discovery import assert_discovered
from support.fleets import saved_fleet, service, workload

pytestmark = [
    pytest.mark.own_sandbox,
    pytest.mark.thorough,
    pytest.mark.timeout(900),
]  # an install, the images and a proof

CONSTRAINTS = ROOT / "constraints.txt"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    """The checkout as it is now, committed or not."""
    folder = tmp_path / "repository"
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.test")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy the checkout"]):
        call(*git, *arguments)
    return folder


@pytest.fixture
def cache():
    """It has the fetched programs and no image, so each install builds those from its own Python and packages."""
    with tempfile.TemporaryDirectory(dir=cache_folder().parent) as folder:  # hard links stay on one file system
        for entry in cache_folder().iterdir():
            if (entry / ".complete").exists() and not entry.name.startswith(("images-", "stand-in-")):
                shutil.copytree(
                    entry, Path(folder, "chaoskube-faults", entry.name), symlinks=True, copy_function=os.link
                )
        yield folder


@pytest.fixture
def environment(tmp_path, cache):
    ours = ("chaos", "mitmdump", "chaoskube-faults")
    path = [folder for folder in os.get_exec_path() if not any(Path(folder, name).exists() for name in ours)]
    return {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")} | {
        "PATH": os.pathsep.join(path),
        "XDG_CACHE_HOME": cache,
        "UV_CACHE_DIR": call(BIN / "uv", "cache", "dir").strip(),
        "PIP_CACHE_DIR": call(BIN / "pip", "cache", "dir").strip(),
        "PIPX_HOME": str(tmp_path / "pipx"),
        "PIPX_BIN_DIR": str(tmp_path / "bin"),
        "PIPX_MAN_DIR": str(tmp_path / "man"),
    }


def with_pip(source, folder, environment):
    call(sys.executable, "-m", "venv", folder / "venv")
    call(folder / "venv/bin/pip", "install", "--quiet", "--constraint", CONSTRAINTS, source, env=environment)
    return [folder / "venv/bin/chaoskube-faults"]


def wheel(repository, folder, environment):
    call(BIN / "uv", "--quiet", "build", "--python", sys.executable, "--out-dir", folder, repository)
    return with_pip(folder / f"chaoskube_faults-{VERSION}-py3-none-any.whl", folder, environment)


def git_url(repository, folder, environment):
    return with_pip(f"git+{repository.as_uri()}", folder, environment)


def pipx(repository, folder, environment):
    pinned = f"--pip-args=--constraint={CONSTRAINTS}"
    call(BIN / "pipx", "install", "--python", sys.executable, pinned, repository, env=environment)
    return [folder / "bin/chaoskube-faults"]


def uvx(repository, folder, environment):
    options = ["--python", sys.executable, "--constraints", CONSTRAINTS]
    return [BIN / "uvx", *options, "--from", f"git+{repository.as_uri()}", "chaoskube-faults"]


@pytest.mark.parametrize("install", [wheel, git_url, pipx, uvx])
def test_an_install_proves_a_finding(install, repository, environment, tmp_path):
    command = install(repository, tmp_path, environment)
    assert call(*command, "--version", env=environment, cwd=tmp_path).split()[-1] == VERSION
    if install in (wheel, git_url):
        assert_discovered(tmp_path / "venv/bin/chaos", tmp_path)
    # A registry fault runs mitmproxy in a pod, and the rollout stops the only pod before its image can be pulled.
    fleet = saved_fleet(tmp_path, [workload(replicas=1, strategy={"type": "Recreate"}), service()])
    audit = ["audit", fleet, "--prove", "--incident", "registry-outage", *VERSIONS, "--report-dir", "out"]

    done = subprocess.run([*command, *audit], env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 1, done.stdout + done.stderr
    assert "Building the sandbox's images" in done.stderr
    (finding,) = json.loads((tmp_path / "out/audit.json").read_text())["findings"]
    assert (finding["predicted"], finding["proved"]) == ("breaks", "deviated"), done.stdout
