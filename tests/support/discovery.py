"""`chaos discover` on an installed package."""

import json
import os
import subprocess

from chaoskube_faults import discover


def assert_discovered(chaos, folder):
    """Chaos Toolkit takes a distribution's top-level packages from a set, whose order depends on the hash seed."""
    expected = [(found["mod"], found["name"]) for found in discover()["activities"]]
    command = [chaos, "--no-version-check", "discover", "--no-install", "--no-system-info", "chaoskube-faults"]
    for seed in range(4):
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": ""}
        subprocess.run([*command, f"--discovery-path={seed}.json"], cwd=folder, env=environment, check=True)
        activities = json.loads((folder / f"{seed}.json").read_text())["activities"]
        assert [(found["mod"], found["name"]) for found in activities] == expected != []
