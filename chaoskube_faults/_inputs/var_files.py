"""Reads the files of `--var-file`, which `chaos run` takes too: configuration and secrets, or environment variables."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import webencodings
from dotenv.parser import parse_stream

from . import Refused, suggestion
from .documents import SUFFIXES, read_bytes, read_documents
from .toolkit import Values

_SECTIONS = ("configuration", "secrets")


@dataclass
class VarFiles:
    """Holds what several files say together. A later one wins."""

    configuration: Values = field(default_factory=dict)
    secrets: Values = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


def read_var_files(paths: Sequence[Path]) -> VarFiles:
    found = VarFiles()
    for path in paths:
        if not path.is_file():
            what = "is no ordinary file" if path.exists() else "does not exist"
            raise Refused(f"--var-file {path} {what}")
        if path.suffix.lower() in SUFFIXES:
            sections = _sections(path)
            found.configuration |= sections.get("configuration") or {}
            found.secrets |= sections.get("secrets") or {}
        else:
            found.environment |= _environment(path)
    return found


def _sections(path: Path) -> Values:
    documents = read_documents(path) if _text(path).strip() else []
    if len(documents) > 1 or not isinstance(content := documents[0] if documents else {}, dict):
        raise Refused(f"{path} should hold one mapping, with `configuration`, `secrets` or both")
    for key, section in content.items():
        if key in _SECTIONS:
            if not isinstance(section or {}, dict) or not all(isinstance(name, str) for name in section or ()):
                raise Refused(f"{path}: `{key}` must be a mapping from names to values")
        elif (hint := suggestion(str(key), _SECTIONS)).endswith("?"):
            raise Refused(f"{path}: `{key}` would be ignored{hint}")
    if content and not content.keys() & set(_SECTIONS):
        raise Refused(f"{path} would set nothing: put its values under `configuration` or `secrets`")
    return content


def _environment(path: Path) -> dict[str, str]:
    variables = {}
    for name, value, (text, first_line), is_bad in parse_stream(io.StringIO(_text(path), newline=None)):
        if is_bad or (name and value is None) or "\0" in text:  # the line may hold a secret, so it is not quoted
            line = first_line + text.removesuffix(text.lstrip()).count("\n")
            if re.search(r"=\s*['\"]", text):
                raise Refused(f"{path}: line {line} opens a quote that does not end its value.")
            raise Refused(f"{path}: line {line} is not NAME=VALUE. JSON and YAML files end in .json, .yaml or .yml.")
        if name:
            variables[name] = value or ""
    return variables


def _text(path: Path) -> str:
    try:
        return str(webencodings.decode(read_bytes(path), "utf-8", errors="strict")[0])  # it follows a byte order mark
    except UnicodeError:
        raise Refused(f"{path} is not Unicode text: save it as UTF-8") from None
