"""Makes text from users and clusters safe to show."""

import re

from .redaction import OUTPUT

# GitHub Actions obeys a line that starts with `::`, and `##[` anywhere in one. Azure Pipelines obeys `##vso[`.
_CI_COMMAND = re.compile(r"^[^\S\n]*(?=::)|##(?:vso)?(?=\[)", re.MULTILINE | re.IGNORECASE)


def without_controls(text: str) -> str:
    """Replace control characters other than the line break. They could steer a terminal, and XML forbids them."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in text)


def printable(text: object) -> str:
    """Return the text without secrets and control characters."""
    return without_controls(OUTPUT.text(str(text)))


def one_line(text: object) -> str:
    """Return the printable text with a space for each line break."""
    return printable(text).replace("\n", " ")


def without_ci_commands(text: str) -> str:
    """Put a backslash into whatever a CI runner would take for a command when it reads the job's output."""
    return _CI_COMMAND.sub(r"\g<0>\\", text)
