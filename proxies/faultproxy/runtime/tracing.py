"""Holds a process still as a debugger does.

After SIGSTOP, someone must be alive to send SIGCONT. A traced process is let go by the kernel as soon as the thread
that traces it ends, for whatever reason.
"""

import ctypes
import os
import signal
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

_PTRACE_SEIZE, _PTRACE_INTERRUPT = 0x4206, 0x4207
_SIGEV_SIGNAL = 0
_STOP_SECONDS = 10
_TRACED, _ENDED = "t", "ZX"  # a thread's states in /proc

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: object) -> None:
    if getattr(_libc, function)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


class _SignalEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("unused", ctypes.c_int * 12),
    )


class KillTimer:
    """The kernel kills this process when the timer runs out, even if the process hangs or is stopped."""

    def __init__(self) -> None:
        self._timer = ctypes.c_void_p()
        event = _SignalEvent(signal=signal.SIGKILL, notify=_SIGEV_SIGNAL)
        _call("timer_create", time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(self._timer))

    def set(self, seconds: int) -> None:
        """Count down anew from `seconds`. Zero turns it off."""
        no_interval_and_once = (ctypes.c_long * 4)(0, 0, seconds, 0)
        _call("timer_settime", self._timer, 0, no_interval_and_once, None)


class Tracer:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._released = threading.Event()

    @property
    def has_ended(self) -> bool:
        return self._state_of(self._pid) in _ENDED

    def hold(self) -> None:
        """Return once every thread of the process stands still. Raise `OSError` if that cannot be done."""
        held = Future[None]()
        threading.Thread(target=self._trace, args=(held,), daemon=True).start()
        held.result()

    def release(self) -> None:
        self._released.set()

    def _trace(self, held: Future[None]) -> None:
        try:
            self._stop_every_thread()
        except Exception as error:
            held.set_exception(error)
        else:
            held.set_result(None)
            self._released.wait()

    def _stop_every_thread(self) -> None:
        """Stop the threads, and those that they start meanwhile.

        This looks in /proc and never calls `wait`, which would take away a signal that a thread was about to get.
        """
        seized, deadline = set[int](), time.monotonic() + _STOP_SECONDS
        while True:
            were_still = all(self._state_of(thread) in _TRACED + _ENDED for thread in seized)
            new = {int(task.name) for task in Path(f"/proc/{self._pid}/task").iterdir()} - seized
            if were_still and not new:
                return
            if time.monotonic() > deadline:
                raise OSError(f"process {self._pid} did not stop within {_STOP_SECONDS} s")
            for thread in new:
                self._seize(thread)
            seized |= new
            time.sleep(0.01)

    def _seize(self, thread: int) -> None:
        try:
            _call("ptrace", _PTRACE_SEIZE, thread, None, None)
            _call("ptrace", _PTRACE_INTERRUPT, thread, None, None)
        except OSError:
            if self._state_of(thread) not in _ENDED:
                raise

    def _state_of(self, thread: int) -> str:
        with suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{self._pid}/task/{thread}/stat").read_text().rpartition(")")[2].split()[0]
        return "X"
