"""Runs one of this package's programs inside a sandbox, as `python -m PACKAGE PROGRAM ARGUMENT...`."""

import importlib
import signal
import sys

if __name__ == "__main__":
    # Nothing has to be undone, since the sandbox goes next. So Ctrl-C need not wait for threads, or print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    importlib.import_module(f"{__package__}.{sys.argv[1]}").main(*sys.argv[2:])
