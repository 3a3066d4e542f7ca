"""Fetches the cluster's programs once, from conda-forge and Debian, without installing any."""

import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chaoskube_faults._sandbox import SandboxError
from chaoskube_faults._sandbox.isolation import agent
from chaoskube_faults._sources.programs import cache_folder, cached, fetch_from_conda_forge
from chaoskube_faults._sources.programs.apt import BOOKWORM_KEY, fetch_from_debian

from .containerd_versions import DEFAULT_CONTAINERD, SUITE_OF_CONTAINERD

_RECIPE = 1  # raise it when the packages change
# From Debian 12 on every host, because programs built for an older C library run on a newer one.
_TOOLS = [
    "runc",
    "containernetworking-plugins",
    "docker-registry",
    "busybox-static",
    "nftables",
    "iptables",
    "iproute2",
]
# All that they link to, but for libc, libtinfo and zlib: every host has those, and its own programs must not be given
# older ones.
_LIBRARIES = [
    *("libbpf1", "libbsd0", "libcap2", "libedit2", "libelf1", "libgmp10", "libip4tc2", "libip6tc2", "libjansson4"),
    *("libmd0", "libmnl0", "libnetfilter-conntrack3", "libnfnetlink0", "libnftables1", "libnftnl11", "libseccomp2"),
    "libxtables12",
]
# One release's keyring, itself verified, vouches for the later releases.
_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
LINKS = "/opt/bin"  # in the sandbox, for names that a package's installation would have made


def inside(path: Path) -> str:
    """Return the path at which the sandbox sees a file of the cache."""
    return f"{agent.CACHE}/{path.relative_to(cache_folder())}"


@dataclass(frozen=True)
class Programs:
    kubernetes: Path
    packages: Path
    dns: Path
    containerd: Path
    busybox: Path  # for images

    @property
    def kubectl(self) -> Path:
        return self.kubernetes / "bin/kubectl"

    @property
    def environment(self) -> dict[str, str]:
        roots = [inside(self.packages), f"{inside(self.packages)}/usr"]
        folders = [f"{root}/{folder}" for root in [*roots, "/usr", ""] for folder in ("bin", "sbin")]
        prefixes = [self.kubernetes, self.dns, self.containerd / "usr"]
        return {
            "PATH": ":".join([*(f"{inside(prefix)}/bin" for prefix in prefixes), LINKS, *folders]),
            "LD_LIBRARY_PATH": ":".join(f"{root}/lib/{platform.machine()}-linux-gnu" for root in roots),
            "XTABLES_LIBDIR": f"{inside(self.packages)}/usr/lib/{platform.machine()}-linux-gnu/xtables",
            "HOME": "/run",
            "GOGC": "200",  # Go programs collect garbage half as often, for some more memory
            "GOMAXPROCS": os.environ.get("GOMAXPROCS", ""),  # Go takes an empty value for all cores
        }


def fetch_programs(kubernetes: str, containerd: str = DEFAULT_CONTAINERD) -> Programs:
    if not shutil.which("apt-get"):
        raise SandboxError(
            "The sandbox fetches Debian's packages with apt-get, which is not here. Use a Debian-like Linux."
        )
    packages = cached(f"debian-tools-{_RECIPE}", _fetch_tools)
    return Programs(
        cached(f"kubernetes-{kubernetes}", partial(fetch_from_conda_forge, _kubernetes_specs(kubernetes))),
        packages,
        cached("coredns", partial(fetch_from_conda_forge, ["coredns"])),
        cached(f"containerd-{containerd}", partial(_fetch_containerd, containerd, packages)),
        cached("busybox-trixie", partial(_fetch_busybox, packages)) / "usr/bin/busybox",
    )


def _kubernetes_specs(version: str) -> list[str]:
    return [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]


def _fetch_tools(folder: Path) -> None:
    print("Fetching runc and the network's programs from Debian bookworm (once)", file=sys.stderr)
    fetch_from_debian("bookworm", BOOKWORM_KEY, [*_TOOLS, *_LIBRARIES, "debian-archive-keyring"], folder)


def _fetch_busybox(packages: Path, folder: Path) -> None:
    """Fetch Debian 13's BusyBox, because in Debian 12's `wget -T` crashes. It is static, so it runs on any host."""
    print("Fetching BusyBox from Debian trixie (once)", file=sys.stderr)
    fetch_from_debian("trixie", packages / _KEYRING, ["busybox-static"], folder)


def _fetch_containerd(version: str, packages: Path, folder: Path) -> None:
    suite = SUITE_OF_CONTAINERD[version]
    print(f"Fetching containerd {version} from Debian {suite} (once)", file=sys.stderr)
    fetch_from_debian(suite, packages / _KEYRING, ["containerd"], folder)
    # A release that is still in testing may move on to another version, or to a newer C library.
    said = subprocess.run([folder / "usr/bin/containerd", "--version"], capture_output=True, text=True, check=False)
    if not any(word.removeprefix("v").startswith(f"{version}.") for word in said.stdout.split()[:3]):
        raise SandboxError(
            f"Debian {suite} has no containerd {version} that runs here: {(said.stderr or said.stdout).strip()}\n"
            "Choose another with --containerd."
        )
