"""Defines `explain`, which prints a cause's entry from the manual."""

import click

from chaoskube_faults._inputs import Refused, suggestion

_WIDTH = 100


@click.command()
@click.argument("cause", metavar="[ID]", required=False)
def explain(cause: str | None) -> None:
    """Explain a cause that `audit` reports: what goes wrong, an example, the fix, and when you can live with it.

    ID is the name that the audit prints in brackets after "Why", such as one-replica. Without it, list all causes.
    """
    import textwrap

    from chaoskube_faults._audit.causes import entries
    from chaoskube_faults._cli.output.terminal import console, print_table, say

    known = entries()
    if cause is None:
        print_table(("Id", "What goes wrong"), ((name, _first_sentence(entry[0])) for name, entry in known.items()))
        return
    if (name := cause.strip().lower().replace("_", "-")) not in known:
        hint = suggestion(name, known) or ". To list all causes, run chaoskube-faults explain without an id."
        raise Refused(f"The audit has no cause with the id {cause!r}{hint}")
    say(name, "bold")
    for paragraph in known[name]:
        say(f"\n{textwrap.fill(paragraph, min(console.width, _WIDTH), break_on_hyphens=False)}")


def _first_sentence(paragraph: str) -> str:
    return paragraph.partition(". ")[0].removesuffix(".") + "."
