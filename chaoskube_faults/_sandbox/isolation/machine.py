"""Presents one set of Linux namespaces as a small machine, by sending requests to the agent inside them."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from chaoskube_faults._sandbox import SandboxError

from . import agent

_ID_COUNT = 65536
# Far from the ranges that /etc/subuid hands out. No host id is mapped, so the kubelet cannot change a host sysctl.
_FIRST_ID_FOR_ROOT = 0x7000_0000
_NO_NAMESPACES = (
    "User namespaces are not available to this user ({}). On Ubuntu 24.04, run as root or set "
    "kernel.apparmor_restrict_unprivileged_userns=0; in a container, start it with --privileged."
)


class Machine:
    def __init__(self, channel: socket.socket, environment: dict[str, str], pid: int = 0) -> None:
        self._channel = channel
        self._environment = environment
        self._lock = threading.Lock()
        self.pid = pid

    def _ask(self, operation: str, *arguments: Any) -> tuple[Any, list[int]]:
        with self._lock:
            self._channel.send(json.dumps([operation, arguments]).encode())
            message, descriptors, _, _ = socket.recv_fds(self._channel, 2 * agent.MESSAGE_SIZE, 1)
        if not message:
            raise ConnectionError("the sandbox has ended")
        answer = json.loads(message)
        if "error" in answer:
            raise OSError(answer["error"])
        return answer["value"], descriptors

    def create(self, path: str) -> IO[bytes]:
        return os.fdopen(self._ask("open", path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)[1][0], "wb")

    def write(self, path: str, text: str) -> None:
        with self.create(path) as file:
            file.write(text.encode())

    def link(self, path: str, target: str) -> None:
        self._ask("link", path, target)

    def run(self, *command: str) -> str:
        (status, output), _ = self._ask("run", command, self._environment)
        if status:
            raise OSError(f"`{' '.join(command)}` failed in the sandbox: {output.strip()}")
        return str(output)

    def script(self, text: str) -> str:
        return self.run("sh", "-ec", text)

    def start(self, program: str, *arguments: str, **flags: object) -> int:
        spelt = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        return int(self._ask("start", [program, *arguments, *spelt], self._environment)[0])

    def check_programs(self) -> None:
        for program in self._ask("exited")[0]:
            last_words = self.run("busybox", "tail", "-n5", f"/var/log/{program}.log")
            raise SandboxError(f"The sandbox's {program} stopped:\n{last_words[-1500:]}")

    def listen_at(self, path: str) -> socket.socket:
        return socket.socket(fileno=self._ask("listen_at", path)[1][0])

    def socket(self) -> socket.socket:
        """Return a TCP socket in this machine's network, for use by the caller."""
        return socket.socket(fileno=self._ask("socket")[1][0])

    def nest(self) -> "Machine":
        pid, (descriptor,) = self._ask("nest")
        return Machine(socket.socket(fileno=descriptor), self._environment, pid)


def check_id_mapping() -> None:
    if os.geteuid():
        _subordinate_range("/etc/subuid")
        if not (shutil.which("newuidmap") and shutil.which("newgidmap")):
            raise SandboxError("An ordinary user needs newuidmap and newgidmap: install the uidmap package.")


def _subordinate_range(table: str) -> int:
    user = pwd.getpwuid(os.geteuid())
    for line in Path(table).read_text().split() if Path(table).exists() else ():
        owner, *numbers = line.split(":")
        if owner in (user.pw_name, str(user.pw_uid)) and int(numbers[1]) >= _ID_COUNT:
            return int(numbers[0])
    raise SandboxError(
        f"{table} gives {user.pw_name} no {_ID_COUNT} subordinate ids. As root, run: "
        f"usermod --add-subuids 100000-165535 --add-subgids 100000-165535 {user.pw_name}"
    )


def _map_ids(pid: int) -> None:
    for kind in ("uid", "gid"):
        if os.geteuid() == 0:
            Path(f"/proc/{pid}/{kind}_map").write_text(f"0 {_FIRST_ID_FOR_ROOT} {_ID_COUNT}")
        else:
            first = _subordinate_range(f"/etc/sub{kind}")
            subprocess.run([f"new{kind}map", str(pid), "0", str(first), str(_ID_COUNT)], check=True)


@contextmanager
def isolated_machine(cache: Path, environment: dict[str, str]) -> Iterator[Machine]:
    """Create namespaces that see `cache` at `agent.CACHE`. On exit, every process and mount in them is gone."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", agent.__file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            cwd=cache,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the user's command, which still needs its cluster to clean up
        )
    with process, ours:
        machine = Machine(ours, environment)
        try:
            ours.recv(agent.MESSAGE_SIZE)
            _map_ids(process.pid)
            ours.send(b"mapped")
            machine.check_programs()
        except (OSError, subprocess.CalledProcessError) as error:
            ours.close()
            raise SandboxError(_NO_NAMESPACES.format(process.communicate()[1].strip() or error)) from error
        yield machine
