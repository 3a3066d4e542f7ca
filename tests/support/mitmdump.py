"""An addon under a plain `mitmdump -s`."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager

from .commands import BIN, ROOT


class Proxy:
    def __init__(self, process, port, log):
        self.process, self.port, self.log, self._later = process, port, log, []
        # Its totals would fill the pipe in under a minute, and the proxy would then stand still.
        self._reader = threading.Thread(target=self._later.extend, args=(process.stdout,), daemon=True)
        self._reader.start()

    def stop(self):
        """Returns its totals."""
        self.process.terminate()
        self._reader.join(60)
        self.log += "".join(self._later)
        return json.loads([line for line in self.log.splitlines() if '"stopped"' in line][-1])["totals"]


def launch(addon, upstream, rules, folder, *options):
    settings = [f"confdir={folder}", f"fault_rules={json.dumps(rules)}", *options]
    command = [BIN / "mitmdump", "-s", ROOT / f"proxies/{addon}_addon.py", "--mode", f"reverse:{upstream}"]
    command += [f"--set={setting}" for setting in settings]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@contextmanager
def _armed(process, port=None):
    try:
        seen = ""
        for line in process.stdout:
            seen += line
            if '"armed"' in line:
                break
        assert '"armed"' in seen, seen
        yield Proxy(process, port or json.loads(line)["totals"]["ports"][0], seen)
    finally:
        process.kill()
        process.wait()


def registry_proxy(upstream, rules, folder, *options):
    return _armed(launch("registry", f"{upstream}@127.0.0.1:0", rules, folder, "fault_port=0", *options))


def admission_proxy(rules, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return _armed(launch("admission", f"http://127.0.0.1:1@127.0.0.1:{port}", rules, folder), port)
