"""Unpacks Debian packages into a folder. apt checks their signatures, and installs and changes nothing."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from chaoskube_faults._inputs import Refused

from . import cached

MIRROR_VARIABLE = "CHAOSKUBE_DEBIAN_MIRROR"
_DISTRIBUTION_FILE = "usr/share/python-apt/templates/Debian.info"  # on Debian and on Ubuntu
# Debian's public key 4D64FEC119C2029067D6E791F8D2585B8783D481, since Ubuntu comes with none of Debian's.
BOOKWORM_KEY = Path(__file__).with_name("debian-12-release-key.asc")

# Read after the system's own settings, so its proxy and credentials still apply. Its hooks would act on the system,
# and its list of installed packages would make apt leave those out.
_OWN_STATE = """
Dir::State::Lists "{state}/lists";
Dir::State::status "/dev/null";
Dir::Cache "{state}";
Dir::Cache::Archives "{state}/archives";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
_OWN_SOURCE = """
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "{state}/sources";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "{state}/preferences";
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
"""
_SOURCE = """
Types: deb
URIs: {mirror}
Suites: {suite}
Components: main
Architectures: {architecture}
Targets: Packages
Signed-By: {keyring}
"""


def fetch_from_debian(suite: str, keyring: Path, packages: list[str], folder: Path) -> None:
    """Unpack exactly these packages of one Debian release, whatever this system's own sources are."""
    mirror = os.environ.get(MIRROR_VARIABLE) or _usual_mirror()
    with _state(_OWN_STATE + _OWN_SOURCE) as state:
        readable = Path(shutil.copyfile(keyring, state / keyring.name))
        readable.chmod(0o644)
        architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
        source = _SOURCE.format(mirror=mirror, suite=suite, architecture=architecture, keyring=readable)
        (state / "sources/debian.sources").write_text(source)
        if error := _apt(state, "update") or _apt(state, "download", *packages):
            raise Refused(
                f"Could not fetch {packages[0]} from Debian {suite}: {error}\n"
                f"For another mirror, set {MIRROR_VARIABLE}."
            )
        _unpack(state, folder)


def fetch_from_system(packages: list[str], folder: Path) -> None:
    """Unpack these packages and all that they depend on, from this system's own sources.

    The result is the same whatever is installed. Only the C library is left out, since it must match the system's
    loader.
    """
    with _state(_OWN_STATE) as state:
        _apt(state, "update")  # one broken third-party source need not stop us
        flags = ["--download-only", "--no-install-recommends", "--yes"]
        if error := _apt(state, "install", *flags, *packages):
            raise Refused(f"Could not fetch {packages[0]}: {error}")
        for c_library in state.glob("archives/libc6_*.deb"):
            c_library.unlink()
        _unpack(state, folder)


def _usual_mirror() -> str:
    """Return the mirror that apt's own description of Debian names."""
    described = Path("/", _DISTRIBUTION_FILE)
    if not described.exists():
        described = cached("apt-templates", partial(fetch_from_system, ["python-apt-common"])) / _DISTRIBUTION_FILE
    if not (described.exists() and (found := re.search(r"(?m)^BaseURI: *(\S+)", described.read_text("utf-8")))):
        raise Refused(f"This system does not know where Debian's packages are. Set {MIRROR_VARIABLE} to a mirror.")
    return found[1]


@contextmanager
def _state(settings: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="chaoskube-apt-") as name:
        state = Path(name)
        state.chmod(0o755)  # for root, apt downloads as a user of its own
        for part in ("lists/partial", "archives/partial", "sources", "preferences"):
            (state / part).mkdir(parents=True)
        (state / "apt.conf").write_text(settings.format(state=state))
        yield state


def _apt(state: Path, *arguments: str) -> str | None:
    """Run apt-get, and return why it failed, if it did."""
    command = ["apt-get", f"--config-file={state}/apt.conf", *arguments]
    done = subprocess.run(
        command, cwd=state / "archives", stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    return (done.stderr.strip() or f"apt-get exited with {done.returncode}") if done.returncode else None


def _unpack(state: Path, folder: Path) -> None:
    for package in state.glob("archives/*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)
