"""`adjust` and `note`. Each asks the runner, through the cluster."""

from collections.abc import Sequence

from chaoskube_faults._faults.activities.adjusting import ADJUSTABLE
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.records import records
from chaoskube_faults._faults.records.anchor import who_am_i
from chaoskube_faults._faults.steering import requests
from chaoskube_faults._faults.steering.logbook import MARKS, MAX_NOTE
from chaoskube_faults._inputs import Refused

from .output.terminal import say, show_log
from .pairs import parse_pairs


def adjust(fault: str, arguments: Sequence[str]) -> None:
    show_log()
    changes = parse_pairs(arguments, (*ADJUSTABLE, "allow"))
    api = Context({}, {}).api
    chosen = records.choose_fault(api, records.list_records(api), fault)
    if chosen.state != "in force":
        raise Refused(f"{chosen.name} is {chosen.state}, and only a fault in force can be adjusted.")
    _refuse_if_deaf(chosen)
    now = requests.ask(api, chosen.name, requests.Request(kind=requests.ADJUST, by=who_am_i(), fields=changes))
    say(f"Adjusted {chosen.name}: {now}")


def note(words: Sequence[str], run: str | None, **flags: bool) -> None:
    show_log()
    text = " ".join(words).strip()
    marks: list[str] = [mark for mark in MARKS if flags[mark]]
    first, _, rest = text.partition(":")
    if not marks and first.strip().lower() in MARKS:
        text, marks = rest.strip(), [first.strip().lower()]
    if not text and not marks:
        raise Refused("Give a text, or one of --noticed, --diagnosed and --fixed.")
    if len(text) > MAX_NOTE:
        raise Refused(f"A note may have {MAX_NOTE} characters, and this one has {len(text)}.")
    api = Context({}, {}).api
    chosen = _choose_run(records.list_records(api), run)
    for mark in marks or [""]:
        request = requests.Request(kind=requests.NOTE, by=who_am_i(), fields={"text": text, "mark": mark})
        requests.ask(api, chosen.name, request)
    say("Noted.")  # a player may have typed it, and the experiment's title would tell too much


def _choose_run(found: Sequence[records.Status], wanted: str | None) -> records.Status:
    """One record of it. Its own outlasts those of its faults."""
    live = sorted((each for each in found if each.is_live), key=lambda each: each.name.endswith("-scene"))
    runs = {each.run: each for each in live if wanted in (None, each.run, each.name)}
    if len(runs) > 1:
        listing = "".join(f"\n  --run {run}: {each.title}, started by {each.started_by}" for run, each in runs.items())
        raise Refused(f"{len(runs)} experiments are running. Choose one:{listing}")
    if not runs:
        raise Refused(
            f"No experiment is running{f' as {wanted}' if wanted else ''}. "
            "Without --step or acts, a run can be reached only while it has a fault in force."
        )
    (chosen,) = runs.values()
    _refuse_if_deaf(chosen)
    return chosen


def _refuse_if_deaf(found: records.Status) -> None:
    if not found.listens:
        raise Refused(f"{found.name} was started by an older chaoskube-faults, which takes no requests.")
