"""The manual's pages and examples."""

import re
from dataclasses import dataclass

from .commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted(ROOT.glob("docs/*.md"))]
_NUMBER = r"\d+(?:\.\d+)?"


def blocks_in(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def code_blocks(language):
    return [(page.name, text) for page in PAGES for text in blocks_in(page.read_text(), language)]


@dataclass
class Shown:
    """A command of a `console` block, with what the page says that it prints and exits with."""

    command: str
    output: str
    exit_code: int = 0

    def matches(self, printed):
        """`...` alone is any lines. A line that ends in it is cut short, and its numbers may differ."""
        return re.fullmatch("".join(map(_line_pattern, self.output.splitlines())), printed) is not None


def _line_pattern(line):
    if line == "...":
        return r"(?:.*\n)*?"
    if line.endswith("..."):
        return _NUMBER.join(map(re.escape, re.split(_NUMBER, line.removesuffix("...").rstrip()))) + r".*\n"
    return re.escape(line) + r" *\n"


def shown_commands(text):
    shown = []
    for block in blocks_in(text, "console"):
        for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, _, output = part.partition("\n")
            if command == "echo $?":
                shown[-1].exit_code = int(output)
            else:
                shown.append(Shown(command, output))
    return shown
