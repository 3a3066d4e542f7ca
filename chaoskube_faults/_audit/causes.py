"""Reads the entry of each cause from docs/causes.md, so that `explain` and the manual have one source."""

import re

from chaoskube_faults._inputs.folders import DOCS

_ENTRY = re.compile(r"^### (\S+)\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)


def entries() -> dict[str, list[str]]:
    """Return the paragraphs of each entry, as plain text, by the cause's id."""
    page = (DOCS / "causes.md").read_text(encoding="utf-8")
    return {name: list(map(_plain, re.split(r"\n\n(?:- )?|\n- ", text.strip()))) for name, text in _ENTRY.findall(page)}


def _plain(markdown: str) -> str:
    without_links = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", " ".join(markdown.split()))
    return without_links.replace("**", "")
