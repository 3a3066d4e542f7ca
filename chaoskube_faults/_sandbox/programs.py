"""Fetches the cluster's programs once, from conda-forge and the distribution's packages, without installing any."""

import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from chaoskube_faults._programs import cache_folder, cached, fetch_from_conda_forge

from . import SandboxError, agent

_PACKAGES = [
    "containerd",
    "runc",
    "containernetworking-plugins",
    "docker-registry",
    "busybox-static",
    "nftables",
    "iptables",
    "iproute2",
]
LINKS = "/opt/bin"  # in the sandbox, for names that a package's installation would have made
_console = Console(stderr=True)


def inside(path: Path) -> str:
    """Where the sandbox sees a file of the cache."""
    return f"{agent.CACHE}/{path.relative_to(cache_folder())}"


@dataclass(frozen=True)
class Programs:
    kubernetes: Path
    packages: Path
    dns: Path

    @property
    def kubectl(self) -> Path:
        return self.kubernetes / "bin/kubectl"

    @property
    def busybox(self) -> Path:
        return next(self.packages.glob("**/bin/busybox"))

    @property
    def environment(self) -> dict[str, str]:
        roots = [inside(self.packages), f"{inside(self.packages)}/usr"]
        folders = [f"{root}/{folder}" for root in [*roots, "/usr", ""] for folder in ("bin", "sbin")]
        return {
            "PATH": ":".join([f"{inside(self.kubernetes)}/bin", f"{inside(self.dns)}/bin", LINKS, *folders]),
            "LD_LIBRARY_PATH": ":".join(f"{root}/lib/{platform.machine()}-linux-gnu" for root in roots),
            "XTABLES_LIBDIR": f"{inside(self.packages)}/usr/lib/{platform.machine()}-linux-gnu/xtables",
            "HOME": "/run",
        }


def fetch_programs(version: str) -> Programs:
    if not shutil.which("apt-get"):
        raise SandboxError("The sandbox takes containerd from Debian's or Ubuntu's packages, and apt-get is not here.")
    system = platform.freedesktop_os_release()
    return Programs(
        cached(f"kubernetes-{version}", partial(fetch_from_conda_forge, _kubernetes_specs(version))),
        cached(f"packages-{system['ID']}-{system.get('VERSION_ID', '')}", partial(fetch_packages, _PACKAGES)),
        cached("coredns", partial(fetch_from_conda_forge, ["coredns"])),
    )


def _kubernetes_specs(version: str) -> list[str]:
    return [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]


def fetch_packages(packages: list[str], folder: Path) -> None:
    """Unpacks them into `folder`, with what they need and the system lacks."""
    state = folder / "apt"
    for part in ("lists/partial", "archives/partial"):
        (state / part).mkdir(parents=True)

    def apt(program: str, *arguments: str) -> str:
        # Lists and archives of our own need no root, and leave the system's as they are.
        options = [f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}", "Debug::NoLocking=1"]
        done = subprocess.run(
            [program, *(f"-o{option}" for option in options), *arguments], capture_output=True, text=True, check=False
        )
        if done.returncode and arguments != ("update",):  # one broken third-party source need not stop us
            raise SandboxError(f"{program} {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def pinned(name: str) -> str:
        return f"{name}={usable_containerd(apt('apt-cache', 'madison', name))}" if name == "containerd" else name

    def download() -> None:
        flags = ["--download-only", "--reinstall", "--no-install-recommends", "--allow-downgrades", "--yes"]
        apt("apt-get", "install", *flags, *map(pinned, packages))

    def unpack() -> None:
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
        shutil.rmtree(state)

    steps: list[Callable[[], object]] = [partial(apt, "apt-get", "update"), download, unpack]
    for step in track(steps, f"Fetching {', '.join(packages[:2])} and more (once)", console=_console):
        step()


def usable_containerd(offers: str) -> str:
    """The newest 1.x in `apt-cache madison`'s table. containerd 2 cannot run without cgroups of its own."""
    versions = [line.split("|")[1].strip() for line in offers.splitlines() if line.endswith("Packages")]
    if usable := next((version for version in versions if re.match(r"(\d+:)?1\.[67]\.", version)), None):
        return usable
    raise SandboxError(
        f"The sandbox needs containerd 1.6 or 1.7, and this distribution offers {', '.join(versions) or 'none'}. "
        "Run it on Debian 12, or in a privileged Debian 12 container."
    )
