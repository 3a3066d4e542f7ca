"""Keeps Python's garbage collector from slowing a command's start and end."""

import atexit
import gc


def collect_less() -> None:
    """Collect garbage less often. By default Python searches all that is loaded many times during the imports."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
