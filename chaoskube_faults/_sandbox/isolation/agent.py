"""Enters new namespaces, as a program of its own, and then does what a `Machine` asks over a socket.

Inside, the caller's home and so Python's own files are out of reach: every import must happen at the top. When the
socket closes, for whatever reason, the PID namespace's first process exits and the kernel ends all the rest.
"""

import array  # noqa: F401  socket.send_fds imports it when called
import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

MESSAGE_SIZE = 1 << 16
CACHE = "/run/sandbox/cache"
_MS_BIND, _MS_REC, _MS_PRIVATE, _MS_SHARED = 1 << 12, 1 << 14, 1 << 18, 1 << 20
_KEYCTL = {"x86_64": 250, "aarch64": 219, "ppc64le": 271}  # libc has no wrapper for it
_JOIN_SESSION_KEYRING = 1
_NODE_NAMESPACES = os.CLONE_NEWNET | os.CLONE_NEWNS | os.CLONE_NEWUTS if sys.platform == "linux" else 0

type AgentAnswer = tuple[Any, list[int]]


def _mount(source: str, target: str, kind: str = "", flags: int = 0, data: str = "") -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), data.encode()):
        raise OSError(ctypes.get_errno(), f"mount {target}: {os.strerror(ctypes.get_errno())}")


class Agent:
    def __init__(self) -> None:
        self.programs: dict[str, subprocess.Popen[bytes]] = {}

    def serve(self, channel: socket.socket) -> None:
        self.channel = channel
        with contextlib.suppress(ConnectionError):
            while message := channel.recv(MESSAGE_SIZE):
                operation, arguments = json.loads(message)
                try:
                    value, descriptors = getattr(self, operation)(*arguments)
                    answer = {"value": value}
                except OSError as error:
                    answer, descriptors = {"error": str(error)}, []
                socket.send_fds(channel, [json.dumps(answer).encode()], descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)

    def open(self, path: str, flags: int) -> AgentAnswer:
        if flags & os.O_CREAT:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        return None, [os.open(path, flags, 0o644)]

    def link(self, path: str, target: str) -> AgentAnswer:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).unlink(missing_ok=True)
        Path(path).symlink_to(target)
        return None, []

    def socket(self) -> AgentAnswer:
        return None, [socket.socket().detach()]

    def listen_at(self, path: str) -> AgentAnswer:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen()
        return None, [listener.detach()]

    def run(self, command: list[str], environment: dict[str, str]) -> AgentAnswer:
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        return [done.returncode, done.stdout[-MESSAGE_SIZE // 4 :].decode(errors="replace")], []

    def start(self, command: list[str], environment: dict[str, str]) -> AgentAnswer:
        with Path(f"/var/log/{command[0]}.log").open("ab") as log:
            self.programs[command[0]] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        return self.programs[command[0]].pid, []

    def exited(self) -> AgentAnswer:
        return [name for name, program in self.programs.items() if program.poll() is not None], []

    def nest(self) -> AgentAnswer:
        """Fork an agent for a node, with a network, mounts and a host name of its own."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if pid := os.fork():
            theirs.close()
            return pid, [ours.detach()]
        try:
            ours.close()
            self.channel.close()
            os.unshare(_NODE_NAMESPACES)
            _mount("", "/", flags=_MS_REC | _MS_SHARED)  # the kubelet needs it; the parent's mounts stay private
            Agent().serve(theirs)
        finally:
            os._exit(0)


def _mount_private_folders() -> None:
    """Hide every folder that the cluster writes to behind memory, so that nothing reaches the host's disk."""
    _mount("", "/", flags=_MS_REC | _MS_PRIVATE)
    _mount("proc", "/proc", "proc")
    _mount("tmpfs", "/run", "tmpfs", data="mode=755")
    Path(CACHE).mkdir(parents=True)
    _mount(".", CACHE, flags=_MS_BIND)
    os.chdir("/")
    for folder in ("/etc", "/var/lib", "/var/log", "/opt", "/tmp"):
        _mount("tmpfs", folder, "tmpfs", data="mode=755")


def _leave_session_keyring() -> None:
    """Give the sandbox an empty keyring, so that its containers, which have none, cannot use the caller's."""
    ctypes.CDLL(None).syscall(_KEYCTL[os.uname().machine], _JOIN_SESSION_KEYRING, None)


def main(channel: socket.socket) -> None:
    os.umask(0o022)
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWIPC | os.CLONE_NEWPID | _NODE_NAMESPACES)
    channel.send(b"unshared")
    if not channel.recv(MESSAGE_SIZE):  # the owner writes the id maps meanwhile
        return
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    _leave_session_keyring()
    if first := os.fork():
        channel.close()
        os.waitpid(first, 0)
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _mount_private_folders()
    if agent := os.fork():
        channel.close()
        while os.wait()[0] != agent:  # the first process must reap containerd's shims
            pass
        return
    Agent().serve(channel)


if __name__ == "__main__":
    try:
        main(socket.socket(fileno=int(sys.argv[1])))
    except OSError as failure:
        sys.exit(str(failure))
