"""Puts `--kubeconfig` and `--context` in the environment, so that every process under the command follows them."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chaoskube_faults._inputs import Refused

from .kubeconfig import DEFAULT, Kubeconfig, existing_files

# Holds the KUBECONFIG that --context was given for. So it lapses in a child with a cluster of its own, as in a sandbox.
_FLAG_IS_FOR = "_CHAOSKUBE_CONTEXT_IS_FOR"


def context_by_flag() -> str | None:
    is_given = _FLAG_IS_FOR in os.environ and os.environ[_FLAG_IS_FOR] == os.environ.get("KUBECONFIG")
    return os.environ.get("KUBERNETES_CONTEXT") if is_given else None


@contextmanager
def choosing(kubeconfig: Path | None, context: str | None) -> Iterator[None]:
    if kubeconfig and (not kubeconfig.is_file() or os.pathsep in str(kubeconfig.absolute())):
        raise Refused(
            f"--kubeconfig {kubeconfig}: give one ordinary file, with no {os.pathsep!r} in its path, since other "
            "processes read it too. For a list, set KUBECONFIG."
        )
    listed = str(kubeconfig.absolute()) if kubeconfig else os.environ.get("KUBECONFIG")
    with ExitStack() as stack:
        if context is not None:
            listed = _list_for(context, listed, stack)
            _set(stack, {"KUBERNETES_CONTEXT": context, _FLAG_IS_FOR: listed})
        _set(stack, {"KUBECONFIG": listed} if listed else {})
        yield


def _list_for(context: str, listed: str | None, stack: ExitStack) -> str:
    """Return a KUBECONFIG whose current context is this one, since kubectl has no variable for it."""
    if not context.strip():
        raise Refused("--context is empty. If it comes from a shell variable, check that the variable is set.")
    if not (files := existing_files(listed)):
        raise Refused(f"--context {context} needs a kubeconfig, and {listed or DEFAULT} names no file.")
    (merged := Kubeconfig.read(files)).choose(context)
    if len(files) == 1 and merged.current == context:
        return str(files[0])
    pointer = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaoskube-")), "context")
    pointer.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": context}))
    # At both ends: kubectl takes the first current-context, and the Python client the last.
    return os.pathsep.join(map(str, [pointer, *merged.files, pointer]))


def _set(stack: ExitStack, variables: dict[str, str]) -> None:
    for key, value in variables.items():
        if key in os.environ:
            stack.callback(os.environ.update, {key: os.environ[key]})
        else:
            stack.callback(os.environ.pop, key, None)
        os.environ[key] = value
