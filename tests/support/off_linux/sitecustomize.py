"""On PYTHONPATH, takes from Python and its child processes what Windows lacks. The kernel is still Linux."""

import asyncio  # noqa: F401  the standard library picks its own way on each system, so it loads first
import os
import signal
import socket
import subprocess
import sys

for module in ("fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"):
    sys.modules[module] = None

_LACKING = {
    os: "fork forkpty getuid geteuid getgid getegid getpgrp setsid killpg chown mkfifo uname unshare wait O_PATH",
    signal: "SIGHUP SIGUSR1 SIGUSR2 SIGKILL SIGQUIT SIGALRM SIGPIPE SIGWINCH alarm pause setitimer pthread_kill",
    socket: "send_fds recv_fds SOCK_CLOEXEC",
}
for owner, names in _LACKING.items():
    for name in names.split():
        delattr(owner, name)
subprocess.Popen.kill = lambda process: process.send_signal(9)  # on Windows it works without SIGKILL
