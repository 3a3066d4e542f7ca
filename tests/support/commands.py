"""Experiments, and the two commands that run them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
CONTROL = {"name": "chaoskube", "provider": {"type": "python", "module": "chaoskube_faults.control"}}


def activity(path, name=None, /, tolerance=None, **arguments):
    """`path` is such as `webhook.actions.inject_webhook_latency`."""
    module, _, func = path.rpartition(".")
    module = module if module.startswith("chaos") else f"chaoskube_faults.{module}"
    provider = {"type": "python", "module": module, "func": func, "arguments": arguments}
    found = {"type": "probe" if module.endswith("probes") else "action", "name": name or func, "provider": provider}
    return found if tolerance is None else found | {"tolerance": tolerance}


def shell(script, kind="action", **fields):
    provider = {"type": "process", "path": "sh", "arguments": ["-c", script]}
    return {"type": kind, "name": script, "provider": provider, **fields}


def experiment(*method, hypothesis=None, control=(), **fields):
    """`control` is its arguments, or None to leave it out."""
    probes = [activity("node.probes.nodes_healthy", tolerance=True)] if hypothesis is None else hypothesis
    content = {"title": "A test", "description": "A test", "method": list(method), **fields}
    if probes:
        content["steady-state-hypothesis"] = {"title": "Steady", "probes": probes}
    if control is not None:
        ours = CONTROL | {"provider": CONTROL["provider"] | {"arguments": dict(control)}}
        content["controls"] = [ours, *content.get("controls", ())]
    return content


def saved(folder, content, name="experiment.json"):
    (path := folder / name).write_text(json.dumps(content))
    return path


def start(*arguments, program="chaoskube-faults", env=None, **options):
    quiet = ["--no-version-check", "--no-log-file", "--settings", os.devnull + ".none"] if program == "chaos" else []
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    command = [BIN / program, *quiet, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | (env or {}), text=True, **pipes)


def cli(*arguments, expect=0, **options):
    process = start(*arguments, **options)
    output = process.communicate()[0]
    assert process.returncode == expect, output
    assert "Traceback" not in output, output
    return output


def read_until(process, text):
    seen = []
    for line in process.stdout:
        seen.append(line)
        if text in line:
            return line
    raise AssertionError(f"It ended without saying {text!r}:\n{''.join(seen)}")


def kill_machine(runner):
    """The runner and its watchdog, as when a CI job's machine is lost."""
    runner.send_signal(signal.SIGSTOP)
    for children in Path(f"/proc/{runner.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            os.kill(int(child), signal.SIGKILL)
    runner.kill()


def results_in(folder):
    return json.loads((folder / "result.json").read_text())["experiments"]


def run(folder, content, *arguments, expect=0, **options):
    """Through `chaoskube-faults run`. Returns the result."""
    cli("run", saved(folder, content), "--report-dir", folder, *arguments, expect=expect, **options)
    return results_in(folder)[0]


def chaos_run(folder, content, *arguments, expect=0):
    """Through plain `chaos run`. Returns the journal."""
    path = content if isinstance(content, Path) else saved(folder, content)
    cli("run", path, *arguments, program="chaos", cwd=folder, expect=expect)
    return json.loads((folder / "journal.json").read_text())
