"""Keeps Python's garbage collector from slowing a command's start and end."""

import atexit
import gc


def collect_less() -> None:
    """By default it searches all that is loaded many times during the imports, and once more at exit."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
