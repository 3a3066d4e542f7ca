"""Handles the signals that stop a run, and those that must not stop its undo."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from chaoslib.exceptions import InterruptExecution

from chaoskube_faults._faults import log


def shielded() -> AbstractContextManager[None]:
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
    return _handling(
        names,
        lambda *_: log.warning(
            "The faults are being removed from the cluster, and that cannot be interrupted. Please wait."
        ),
    )


def stopping_on_hang_up() -> AbstractContextManager[None]:
    def hang_up(*_: object) -> None:
        raise InterruptExecution("SIGHUP signal received")

    return _handling(("SIGHUP",), hang_up)


@contextmanager
def _handling(names: tuple[str, ...], handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]  # Windows lacks some
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup stays in force
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
