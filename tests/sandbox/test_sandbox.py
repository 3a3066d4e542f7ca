"""The sandbox's own commands. Each test boots one of its own."""

import json
import re
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from support.archives import saved_image
from support.cluster import VERSIONS, eventually
from support.commands import cli, read_until, start

pytestmark = pytest.mark.own_sandbox

SMALL = (*VERSIONS, "--nodes", 1)


def family_of(pid):
    """A process and its descendants, each with its start time, since a pid can be used again."""
    found = {}
    with suppress(OSError):
        found[pid] = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):  # a thread may have ended
                for child in children.read_text().split():
                    found |= family_of(int(child))
    return found


def survivors(family):
    return [pid for pid, began in family.items() if family_of(pid).get(pid) == began and not is_zombie(pid)]


def is_zombie(pid):
    with suppress(OSError):
        return "(zombie)" in Path(f"/proc/{pid}/status").read_text()
    return True


@pytest.mark.parametrize("way", [signal.SIGINT, signal.SIGKILL], ids=lambda way: way.name)
def test_a_signal_leaves_no_process_mount_or_file(tmp_path, way):
    mounts = Path("/proc/self/mounts").read_text()
    script = (
        "kubectl run web --image registry.sandbox.test/web:1; kubectl wait pod/web --for condition=Ready --timeout 2m"
    )
    script += "; exec sleep 300"
    process = start("sandbox", "exec", *SMALL, "--", "sh", "-c", script, env={"TMPDIR": str(tmp_path)})
    read_until(process, "condition met")
    family = family_of(process.pid)
    assert {"kubelet\n", "httpd\n"} <= {Path(f"/proc/{pid}/comm").read_text() for pid in survivors(family)}

    process.send_signal(way)
    process.communicate()

    eventually(lambda: survivors(family), [])
    assert list(tmp_path.iterdir()) == []
    assert Path("/proc/self/mounts").read_text() == mounts


@pytest.mark.thorough
def test_a_standing_sandbox_takes_an_image_and_settings(tmp_path):
    home = {"XDG_STATE_HOME": str(tmp_path)}
    exports = cli("sandbox", "up", *SMALL, "--kubelet", "node-1:maxPods=7", env=home)
    try:
        kubeconfig = Path(re.search("KUBECONFIG=(.+)", exports)[1])

        def kubectl(*arguments):
            command = [kubeconfig.parent / "bin/kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={tmp_path}/cache"]
            return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)

        server = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]
        assert server.keys() == {"server", "certificate-authority-data"}
        assert server["server"].startswith("https://127.0.0.1:")
        assert kubeconfig.stat().st_mode & 0o777 == 0o600
        assert kubectl("get", "nodes", "-ojsonpath={.items[*].status.capacity.pods}").stdout == "7"
        assert "already up" in cli("sandbox", "up", *SMALL, env=home, expect=2)
        # A second one runs beside it, and passes its command's exit code on.
        cli("sandbox", "exec", *SMALL, "--", "sh", "-c", "kubectl get node/node-1 && exit 7", expect=7)

        image = f"images.example.test/shop/{uuid.uuid4().hex}:2"
        assert f"Loaded {image}" in cli("sandbox", "load", saved_image(tmp_path / "app.tar", image), env=home)
        assert "Cannot load" in cli("sandbox", "load", kubeconfig, env=home, expect=2)
        kubectl("run", "app", "--image", image)
        assert kubectl("wait", "pod/app", "--for=condition=Ready", "--timeout=2m").returncode == 0
        assert kubectl("exec", "app", "--", "cat", "/www/index.html").stdout == f"{image}\n"
    finally:
        assert "is down" in cli("sandbox", "down", env=home)
    assert not kubeconfig.parent.exists()


def test_an_unknown_kubelet_setting_is_named():
    assert "no setting called maxPod" in cli("sandbox", "exec", *SMALL, "--kubelet", "maxPod=7", "true", expect=2)
