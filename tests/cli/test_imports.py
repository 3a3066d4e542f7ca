"""A command loads only what it needs. Each case runs in a new interpreter, with no cluster to reach."""

import subprocess
import sys

from support.commands import ROOT

# Those of the sandbox and of fetching its programs. Only a fault with a webhook needs certificates too.
FOR_THE_SANDBOX = {"mitmproxy", "rattler", "cryptography", "jwt", "h2", "filelock"}
FOR_THE_SANDBOX |= {
    f"chaoskube_faults.{name}" for name in ("_sandbox.boot", "_sandbox.isolation.machine", "_audit.proofs")
}
_PROGRAM = """
import sys
from chaoskube_faults._cli import main
for command in sys.argv[1:]:
    print("exit", main(command.split(), standalone_mode=False), file=sys.stderr)
print(*sys.modules, file=sys.stderr)
"""


def loaded_by(commands):
    """`commands` has the exit code of each."""
    done = subprocess.run([sys.executable, "-c", _PROGRAM, *commands], cwd=ROOT, capture_output=True, text=True)
    *lines, modules = done.stderr.splitlines()
    assert [int(line.split()[1]) for line in lines if line.startswith("exit ")] == list(commands.values()), done.stderr
    return set(modules.split())


def test_help_loads_no_family_and_no_library_but_click():
    loaded = loaded_by({"--help": 0, "run --help": 0, "status --help": 0})
    assert loaded & {"chaoskube_faults._families", "chaoslib", "pydantic", "rich", "yaml", *FOR_THE_SANDBOX} == set()


def test_commands_without_a_sandbox_and_the_activities_load_nothing_of_it():
    loaded = loaded_by(
        {"audit experiments/manifests/served.yaml": 1, "plan slow-pull": 2, "status": 2, "run slow-pull": 2}
    )
    assert {"chaoskube_faults.control", "chaoskube_faults.webhook.actions"} <= loaded
    assert loaded & {"jinja2", "junitparser", *FOR_THE_SANDBOX} == set()
