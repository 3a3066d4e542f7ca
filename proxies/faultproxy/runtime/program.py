"""Finds the containerd behind a socket, holds it still, and proves that it no longer answers."""

import asyncio
import socket
import struct
import time
from pathlib import Path

from chaoskube_shared.kube import CLUSTER_ROLES
from chaoskube_shared.lines import EndReason
from chaoskube_shared.record import SILENCE_SECONDS
from chaoskube_shared.runtime_stall import STALLED, RuntimeStall

from ..program import Program
from ..registry import cri
from .tracing import KillTimer, Tracer

_CREDENTIALS = struct.Struct("3i")  # process, user and group
_ANSWER_SECONDS = 10
_NO_ANSWER_SECONDS = 1
_UNNOTICED_SECONDS = 20  # a kubelet allows 30 s from its runtime's last answer, which may be 5 s old
_REPORT_SECONDS = 5


class RuntimeProgram(Program[RuntimeStall]):
    rules_type = RuntimeStall

    def __init__(self) -> None:
        super().__init__()
        self._tracer: Tracer | None = None
        self._kill_timer = KillTimer()
        self._stalled_at = 0.0

    async def on_change(self, rules: RuntimeStall) -> None:
        if rules.stalled and not self._tracer:
            await asyncio.to_thread(self._stall, rules.socket)

    def disturbance(self) -> EndReason | None:
        """Put off the kill, since only a record watcher that still runs calls this."""
        if not self._tracer:
            return None
        self._kill_timer.set(SILENCE_SECONDS)
        return EndReason("someone killed containerd", "revert") if self._tracer.has_ended else None

    async def on_lift(self, rules: RuntimeStall) -> list[str]:
        if self._tracer:
            self._tracer.release()
        self._kill_timer.set(0)
        if self._tracer and time.monotonic() - self._stalled_at > _UNNOTICED_SECONDS:
            # The kubelet's report hung too, and may only now say that the runtime is down. Undo must see that.
            await asyncio.sleep(_REPORT_SECONDS)
        return []

    def _stall(self, runtime_socket: str) -> None:
        assert self.api
        if not cri.answers(runtime_socket, _ANSWER_SECONDS):
            raise OSError(f"containerd does not answer on {runtime_socket} as it is")
        self._tracer, self._stalled_at = Tracer(_containerd_behind(runtime_socket)), time.monotonic()
        self._kill_timer.set(SILENCE_SECONDS)
        try:
            self._tracer.hold()
        except PermissionError as error:
            raise OSError(
                "it may not trace containerd. A debugger may be attached already, or the node forbids tracing, "
                "such as with kernel.yama.ptrace_scope=3"
            ) from error
        if cri.answers(runtime_socket, _NO_ANSWER_SECONDS):
            raise OSError(f"{runtime_socket} still answers, although its process stands still")
        self.api.patch(CLUSTER_ROLES.at(name=self.fault_name), {"metadata": {"annotations": {STALLED: "true"}}})


def _containerd_behind(runtime_socket: str) -> int:
    """Return the process that listens on the socket. With socket activation that is systemd, which is refused."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(runtime_socket)
        pid, _, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    if not pid:
        raise OSError(f"the process behind {runtime_socket} is not among the node's")
    if (name := Path(f"/proc/{pid}/comm").read_text().strip()) != "containerd":
        raise OSError(f"the process behind {runtime_socket} is {name}, and only containerd is ever stalled")
    return int(pid)
