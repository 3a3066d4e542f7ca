"""Keeps a small process that outlives the runner, and undoes its run if it dies.

The proxies end their faults by themselves too, but later, and only once they run. This closes that gap whenever the
runner's machine survives. Until it is needed it imports next to nothing.
"""

import json
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_PROGRAM = """
import json, sys
lines = sys.stdin.readlines()
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._faults.records.stopping import clean_up
left = [clean_up(connect(json.loads(line)), run=sys.argv[1]) for line in lines]
print(json.dumps([line for cleaned in left for record in cleaned for line in record.residue]))
"""


class Watchdog:
    def __init__(self, run: str) -> None:
        self._run = run
        self._process: subprocess.Popen[str] | None = None
        self._clusters: set[str] = set()
        self._lock = threading.Lock()

    def cover(self, secrets: Mapping[str, Any], context: str | None) -> None:
        """Have the watchdog clean this cluster up if the runner dies. Call it before the run's first write there."""
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, self._run],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,  # what ends the runner's terminal or process group must miss it
            )
            given = {key: value for key, value in secrets.items() if key.startswith("KUBERNETES_")}
            # By name, since someone may switch the kubeconfig's current context during the run.
            line = json.dumps(given | ({"KUBERNETES_CONTEXT": context} if context else {}))
            if line not in self._clusters:
                self._clusters.add(line)
                with suppress(BrokenPipeError):  # someone killed it; the proxies still guard their faults
                    print(line, file=self._process.stdin, flush=True)

    def call(self) -> list[str]:
        """Have the watchdog undo the run now, and return what is left."""
        if not self._process:
            return []
        answer = self._process.communicate()[0]
        return (
            list(json.loads(answer))
            if answer
            else ["it could not be checked that the faults are undone: run `chaoskube-faults cleanup`"]
        )

    def dismiss(self) -> None:
        if process := self._process:
            self._process, self._clusters = None, set()
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()
