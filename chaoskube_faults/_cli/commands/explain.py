"""Defines `explain`, which prints a cause's entry from the manual."""

import click

from chaoskube_faults._inputs import Refused, suggestion

_WIDTH = 100


@click.command()
@click.argument("cause", metavar="[ID]", required=False)
def explain(cause: str | None) -> None:
    """Explain a cause that an audit names: what happens, an example, the fix, and when to accept it.

    Without an ID, such as one-replica, list them all.
    """
    import textwrap

    from chaoskube_faults._audit.causes import entries
    from chaoskube_faults._cli.output.terminal import console, print_table, say

    known = entries()
    if cause is None:
        print_table(("Id", "What happens"), ((name, entry[0]) for name, entry in known.items()))
        return
    if (name := cause.strip().lower().replace("_", "-")) not in known:
        hint = suggestion(name, known) or ". To list them, give no id."
        raise Refused(f"There is no cause {cause!r}{hint}")
    say(name, "bold")
    for paragraph in known[name]:
        say(f"\n{textwrap.fill(paragraph, min(console.width, _WIDTH), break_on_hyphens=False)}")
