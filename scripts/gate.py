"""The gate step of action.yml: runs the command, fills the job summary and the outputs, and keeps the exit code."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

_REFUSED, _INCONCLUSIVE = 2, 3
_TO_HAVE_THE_BASE = "Give actions/checkout `fetch-depth: 0`."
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


def git(*arguments):
    """Return what git prints, or None if it fails."""
    try:
        environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        done = subprocess.run(["git", *arguments], env=environment, capture_output=True, text=True, check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout.strip()


def base_options(base, words):
    """Return --base for an audit, unless its arguments have their own, or do not suit one."""
    if words[0] != "audit" or base in ("", "none"):
        return []
    if base != "auto":
        return [f"--base={base}"]
    is_a_change = os.environ.get("GITHUB_EVENT_NAME") in ("pull_request", "merge_group")
    commit = is_a_change and reads_the_checkout(words[1:]) and fetched_base()
    return [f"--base={commit}"] if commit else []


def reads_the_checkout(arguments):
    import click

    from chaoskube_faults._cli.commands.audit_options import audit

    given = audit.make_parser(click.Context(audit, resilient_parsing=True)).parse_args(list(arguments))[0]
    paths = given["paths"] if isinstance(given.get("paths"), tuple) else ()
    if given.keys() & {"base", "update_baseline", "all_namespaces"} or (not paths and "namespaces" in given):
        return False
    top = git("rev-parse", "--show-toplevel")
    return bool(top) and all(
        path != "-"
        and git("-C", path if Path(path).is_dir() else Path(path).parent, "rev-parse", "--show-toplevel") == top
        for path in paths
    )


def fetched_base():
    """Return the commit to compare with, and fetch it if the checkout is shallow, as it is by default."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    head, is_shallow = git("rev-parse", "HEAD"), git("rev-parse", "--is-shallow-repository") == "true"
    headers = (git("cat-file", "commit", "HEAD") or "").partition("\n\n")[0].splitlines()
    parents = [line.split()[1] for line in headers if line.startswith("parent ")]
    if "merge_group" in event:
        commit = event["merge_group"]["base_sha"]
        wanted = ["--depth=1", "origin", commit]
    elif parents[1:] == [event["pull_request"]["head"]["sha"]]:
        commit = parents[0]  # GitHub's merge commit may be on a newer base than the event names
        wanted = ["--depth=1", "origin", commit]
    else:  # only the history tells where the branch left its base
        commit = event["pull_request"]["base"]["sha"]
        wanted = ["--unshallow", "origin", commit, head]
    if commit == head:  # the job checked out the base, so nothing would ever be new
        return None
    if is_shallow and ("--unshallow" in wanted or git("cat-file", "-e", commit) is None):
        git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *wanted)
    if git("cat-file", "-e", commit) is None:
        print(
            f"::warning::Every finding counts, since the base {commit} could not be fetched. {_TO_HAVE_THE_BASE}",
            flush=True,
        )
        return None
    return commit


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
        words[1:1] = base_options(os.environ["GATE_BASE"].strip(), words)
        code = exit_code_of(words)
        has_reports = stamp_of(summary) not in (None, before)  # a file that was there must not pass for this step's
    none = f"chaoskube-faults exited with {code} before it wrote a report. The step's log says why.\n"
    append("GITHUB_STEP_SUMMARY", summary.read_bytes()[:_LONGEST_SUMMARY] if has_reports else none.encode())
    append("GITHUB_OUTPUT", f"exit-code={code}\nhas-reports={str(has_reports).lower()}\n".encode())
    return code


if __name__ == "__main__":
    sys.exit(main())
