"""Reads single keys, from a terminal or from a pipe."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

ENTER = "\n"
END = ""  # of the input


@contextmanager
def listening(press: Callable[[str], None]) -> Iterator[None]:
    with ExitStack() as stack:
        needs_enter = sys.stdin.isatty()
        if needs_enter:
            with suppress(ImportError):  # Windows: a key then counts once Enter follows it
                stack.enter_context(_single_keys())
                needs_enter = False
        threading.Thread(target=_read_lines if needs_enter else _read_keys, args=(press,), daemon=True).start()
        yield


def _read_keys(press: Callable[[str], None]) -> None:
    while typed := os.read(sys.stdin.fileno(), 1):
        press(ENTER if typed in b"\r\n " else typed.decode("ascii", "replace").lower())
    press(END)


def _read_lines(press: Callable[[str], None]) -> None:
    while typed := os.read(sys.stdin.fileno(), 1024):
        press(typed.decode("ascii", "replace").strip().lower()[:1] or ENTER)
    press(END)


@contextmanager
def _single_keys() -> Iterator[None]:
    import termios  # not on Windows
    import tty

    before = tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
