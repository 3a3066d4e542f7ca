"""Runs a command as a user who exists only in a private mount namespace, so that the host gains no account."""

import os
import shlex
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from chaoskube_faults._sources.programs.apt import fetch_from_system

from .commands import ROOT

UID = 54321


@contextmanager
def as_ordinary_user(folder):
    """Gives the words to put before the command. The user has an empty home, subordinate ids and `newuidmap`."""
    if os.geteuid():
        yield []
        return
    (uidmap := folder / "uidmap").mkdir()
    fetch_from_system(["uidmap"], uidmap)
    with tempfile.TemporaryDirectory() as private:
        script = f"""
            mount -t tmpfs -o mode=755 tmpfs {private}; cd {private}
            mkdir etc work home; chown {UID}:{UID} home
            mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work overlay /etc
            mount -t overlay -o lowerdir={shlex.quote(str(uidmap))}/usr:/usr overlay /usr
            echo ordinary:x:{UID}:{UID}::{private}/home:/bin/sh >> /etc/passwd
            echo ordinary:{0x7100_0000}:65536 | tee /etc/subuid > /etc/subgid
            {"; ".join(_opening({ROOT, Path(sys.prefix), Path(sys.base_prefix)}))}
            cd home; export HOME=$PWD; unset XDG_CACHE_HOME XDG_STATE_HOME
            exec setpriv --reuid={UID} --regid={UID} --clear-groups "$@"
        """
        yield ["unshare", "--mount", "--propagation=private", "sh", "-ec", script, "sh"]


def _opening(needed):
    """Python may be in root's home. That is covered, and only what is needed shows through."""
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    kept = list(enumerate(shlex.quote(str(path)) for path in sorted(needed)))
    yield from (f"mkdir {number}; mount --bind {path} {number}" for number, path in kept)
    outermost = (path for path in closed if closed.isdisjoint(path.parents))
    yield from (f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(path))}" for path in outermost)
    yield from (f"mkdir -p {path}; mount --bind {number} {path}" for number, path in kept)
