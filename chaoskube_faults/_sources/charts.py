"""Renders a Helm chart with the real helm."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import parse_documents

from . import files
from .manifest import Manifest
from .programs import find_program

_SECRET_KEY = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_SOURCE = re.compile(rb"^# Source: [^/\n]+/(.+)\n", re.MULTILINE)


def is_chart(path: Path) -> bool:
    return (path / "Chart.yaml").is_file() or path.name.lower().endswith((".tgz", ".tar.gz"))


def render(chart: Path, values: Sequence[Path], kubernetes: str) -> list[Manifest]:
    """As `helm install` would, with the chart's name as the release's, in the namespace `default`."""
    (about,) = parse_documents(_helm(chart, ["show", "chart"], {}), f"{chart}/Chart.yaml")
    release = re.sub(r"[^a-z0-9]+", "-", str(about.content["name"]).lower())[:53].strip("-")
    arguments = ["template", "--include-crds", "--namespace=default", f"--kube-version={kubernetes}"]
    rewordings: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:  # helm could not read a pipe of ours, or one that was read before
        for number, path in enumerate(values):
            content = files.content_of(path)
            for document in parse_documents(content, files.name_of(path), repeats=True):
                if not isinstance(document.content, dict):
                    raise Refused(f"--values {path}: it should hold a mapping of the chart's values")
                rewordings |= dict.fromkeys(_secrets_in(document.content, is_secret=False), "***")
            (copy := Path(folder, f"values-{number}.yaml")).write_bytes(content)
            rewordings[str(copy)] = files.name_of(path)
            arguments.append(f"--values={copy}")
        output = _helm(chart, [*arguments, release], rewordings)
    files.check_limits(str(chart), len(output), 0)
    before, *parts = _SOURCE.split(output)
    found = []
    for source, text in zip([b"", *parts[::2]], [before, *parts[1::2]], strict=True):
        file = str(chart / source.decode())
        documents = files.documents_of(text, f"what {file} renders to", generated=True)
        found += files.objects_in(documents, file, with_lines=False)
    return found


def _helm(chart: Path, arguments: list[str], rewordings: dict[str, str]) -> bytes:
    """`rewordings` has what its error must not say, and what to say instead."""
    command = [find_program("helm"), *arguments, str(chart.absolute())]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        message = done.stderr.decode(errors="replace").split("Error: ", 1)[-1].partition("Use --debug")[0].strip()
        if rewordings:
            words = "|".join(map(re.escape, sorted(rewordings, key=len, reverse=True)))
            message = re.sub(rf"(?<!\w)({words})(?!\w)", lambda match: rewordings[match[0]], message)
        raise Refused(f"helm cannot render {chart}: {message}")
    return done.stdout


def _secrets_in(value: object, *, is_secret: bool) -> Iterator[str]:
    """helm's errors can quote values, and only their keys hint at which are secret."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _secrets_in(inner, is_secret=is_secret or bool(_SECRET_KEY.search(str(key))))
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets_in(inner, is_secret=is_secret)
    elif is_secret and value and value is not True:
        yield str(value)
