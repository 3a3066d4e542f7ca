"""Boots extra sandboxes like a command's own, so that experiments on one workload need not wait for each other."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sandbox.sizing import capacity

from . import owner

_VARIABLE = "_CHAOSKUBE_EXTRA_SANDBOXES"
_MOST = 4
_SLOTS_A_CORE = 24  # of all sandboxes together: with more, starting pods would slow each other
_BYTES_A_SANDBOX = 2 << 30
_COPIES_OF_AN_IMAGE = 3  # in memory: in the registry, and packed and unpacked on a node


def most_at_once() -> int:
    """Return how many experiments may run at once. They mostly wait, so it is one more than there are cores."""
    cores = _cores()
    return min(int(cores) + 1, _MOST) if cores >= 2 else 1


def share_of_the_machine(pods: int, nodes: int) -> float:
    """Return how much of this machine a sandbox takes that replaces these pods. Those that run at once add up to 1."""
    cores = _cores()
    if cores < 2:
        return 1
    by_pods, by_memory = 2 * (pods + nodes) / (_SLOTS_A_CORE * cores), _BYTES_A_SANDBOX / max(_free_memory(), 1)
    return min(max(1 / (int(cores) + 1), by_pods, by_memory), 1)


def _cores() -> float:
    cores: float = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # a container's share
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, quota / period)
    return cores


def most_sandboxes(options: Options) -> int:
    """Return how many such sandboxes this machine runs with ease."""
    if options.images == "pull":  # each would ask the registries, which count pulls
        return 1
    slots = capacity.slots_wanted(options.application.manifests) + 2 * options.nodes
    images = sum(archive.stat().st_size for archive in options.archives) * _COPIES_OF_AN_IMAGE * options.nodes
    most = most_at_once()
    return max(min(most, _SLOTS_A_CORE * (most - 1) // slots, _free_memory() // (_BYTES_A_SANDBOX + images)), 1)


def _free_memory() -> int:
    free = int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) << 10
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's, with cgroups v2 or v1
        with suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup", limit).read_text()))
    return free


@contextmanager
def booting_extras(options: Options, count: int) -> Iterator[None]:
    """Boot extra sandboxes in the background. A command that is started in here finds them with `await_extras`."""
    with ExitStack() as stack:
        folders = [Path(tempfile.mkdtemp(prefix="chaoskube-sandbox-")) for _ in range(count)]
        owners: list[int] = []
        stack.callback(owner.end_sandboxes, owners)
        for folder in folders:
            lock = os.open(folder, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            owners.append(owner.start_extra(options, folder, lock))
            os.close(lock)
        os.environ[_VARIABLE] = os.pathsep.join(map(str, folders))
        yield


def await_extras() -> list[Path]:
    """Return the folders of those that came up. Each is locked while it boots, and is removed if that fails."""
    folders = [Path(name) for name in os.environ.pop(_VARIABLE, "").split(os.pathsep) if name]
    for folder in folders:
        with suppress(FileNotFoundError):
            fcntl.flock(lock := os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
            os.close(lock)
    return [folder for folder in folders if (folder / owner.READY).exists()]
