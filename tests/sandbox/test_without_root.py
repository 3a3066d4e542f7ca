import subprocess

import pytest

from support.cluster import VERSIONS
from support.commands import BIN
from support.ordinary_user import as_ordinary_user

pytestmark = pytest.mark.own_sandbox


@pytest.mark.thorough
def test_an_ordinary_user_fetches_boots_and_runs_a_registry_fault(tmp_path):
    script = f'echo "uid $(id -u)"; {BIN}/chaoskube-faults run --as-expected private-image'
    boot = [BIN / "chaoskube-faults", "sandbox", "exec", *VERSIONS]
    with as_ordinary_user(tmp_path) as prefix:
        done = subprocess.run([*prefix, *boot, "sh", "-c", script], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[1]) != 0
    assert "DEVIATED" in done.stdout
