"""Defines `note`, which asks a runner to put a remark on its timeline."""

from collections.abc import Sequence

import click

from chaoskube_faults._cli.arguments.options import on_a_cluster
from chaoskube_faults._inputs import Refused


@click.command()
@click.argument("words", nargs=-1, metavar="TEXT")
@click.option("--noticed", is_flag=True, help="Mark the moment when the team noticed that something is wrong.")
@click.option("--diagnosed", is_flag=True, help="Mark the moment when the team found the cause.")
@click.option("--fixed", is_flag=True, help="Mark the moment when the team applied its fix.")
@click.option("--run", metavar="ID", help="The run to add the note to, if several experiments are running.")
@on_a_cluster
def note(words: Sequence[str], run: str | None, **flags: bool) -> None:
    """Add a note to the report of a running experiment.

    It works from any terminal. In a game day, the report shows how long the team took to notice, diagnose and fix
    each fault.
    """
    from chaoskube_faults._cli.arguments.records import choose_run
    from chaoskube_faults._cli.output.terminal import say, show_log
    from chaoskube_faults._faults.activities.context import Context
    from chaoskube_faults._faults.records import inventory
    from chaoskube_faults._faults.records.writer import who_am_i
    from chaoskube_faults._faults.steering import requests
    from chaoskube_faults._faults.steering.steering_log import MARKS, MAX_NOTE

    show_log()
    text = " ".join(words).strip()
    marks: list[str] = [mark for mark in MARKS if flags[mark]]
    first, _, rest = text.partition(":")
    if not marks and first.strip().lower() in MARKS:
        text, marks = rest.strip(), [first.strip().lower()]
    if not text and not marks:
        raise Refused("The note is empty. Give a text, or one of --noticed, --diagnosed and --fixed.")
    if len(text) > MAX_NOTE:
        raise Refused(f"The note is too long: it has {len(text)} characters, and the limit is {MAX_NOTE}.")
    api = Context({}, {}).api
    chosen = choose_run(inventory.list_records(api), run)
    for mark in marks or [""]:
        request = requests.RunRequest(kind=requests.NOTE, by=who_am_i(api), fields={"text": text, "mark": mark})
        requests.ask(api, chosen.name, request)
    say("Noted.")  # a player may have typed it, and the experiment's title would tell too much
