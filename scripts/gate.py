"""The gate step of action.yml: runs the command, fills the job summary and the outputs, and keeps the exit code."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

_REFUSED, _INCONCLUSIVE = 2, 3
_LONGEST_SUMMARY = 1_000_000  # bytes. GitHub drops one of over 1 MiB.


def words_of(command, arguments, report_dir):
    if command not in ("audit", "run"):
        raise ValueError(f"`command` is {command!r}: give audit or run")
    if not report_dir:
        raise ValueError("`report-dir` is empty: give a folder, or leave it out")
    try:
        words = shlex.split(arguments.replace("\r\n", "\n").replace("\\\n", " "))
    except ValueError as error:
        raise ValueError(f"`arguments` cannot be split into words: {str(error).lower()}") from None
    if any(word.partition("=")[0] == "--report-dir" for word in words):
        raise ValueError("`arguments` has --report-dir: give the `report-dir` input instead")
    return [command, f"--report-dir={report_dir}", *words]


def exit_code_of(words):
    """A cancelled job signals only this process, and the command must get to undo its faults."""
    # -P keeps the job's own files from standing in for a module.
    with subprocess.Popen([sys.executable, "-P", "-m", "chaoskube_faults", *words]) as process:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: process.send_signal(number))
    return process.returncode if process.returncode >= 0 else _INCONCLUSIVE


def stamp_of(path):
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def append(variable, content):
    with Path(os.environ[variable]).open("ab") as file:
        file.write(content)


def main():
    command, arguments, folder = (os.environ[f"GATE_{name}"].strip() for name in ("COMMAND", "ARGUMENTS", "REPORT_DIR"))
    summary, has_reports = Path(folder, "summary.md"), False
    try:
        words = words_of(command, arguments, folder)
    except ValueError as error:
        print(f"Error: {error}", file=sys.stderr)
        code = _REFUSED
    else:
        before = stamp_of(summary)
        code = exit_code_of(words)
        has_reports = stamp_of(summary) not in (None, before)  # a file that was there must not pass for this step's
    none = f"chaoskube-faults exited with {code} before it wrote a report. The step's log says why.\n"
    append("GITHUB_STEP_SUMMARY", summary.read_bytes()[:_LONGEST_SUMMARY] if has_reports else none.encode())
    append("GITHUB_OUTPUT", f"exit-code={code}\nhas-reports={str(has_reports).lower()}\n".encode())
    return code


if __name__ == "__main__":
    sys.exit(main())
