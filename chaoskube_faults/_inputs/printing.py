"""Text as it may be shown."""

from .redaction import OUTPUT


def printable(text: object) -> str:
    """Without secrets, and without control characters: they could steer a terminal, and are not allowed in XML."""
    if (shown := OUTPUT.text(str(text))).isprintable():
        return shown
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in shown)
