"""What keeps a large journal cheap must hide and show the same."""

import html
import json
from urllib.parse import quote, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._inputs.redaction import HIDDEN, Redactor
from chaoskube_faults._runs.observers.timeline import MAX_LANES
from chaoskube_faults._runs.reports import charts
from support.journals import deviation


@given(st.text('aB3 %+/&<\\"é', min_size=4, max_size=12).filter(lambda secret: secret == secret.strip()))
def test_no_spelling_of_a_secret_is_passed_over(secret):
    redactor = Redactor({"key": secret})
    for spelling in (secret, quote(secret), quote_plus(secret), html.escape(secret), json.dumps(secret)[1:-1]):
        assert HIDDEN in redactor({"message": f"({spelling})"})["message"]


def test_text_that_was_seen_before_its_secret_was_known_is_hidden_afterwards():
    redactor = Redactor()
    assert redactor(["open sesame"]) == ["open sesame"]
    redactor.learn({"key": "sesame"})
    assert redactor(["open sesame"]) == [f"open {HIDDEN}"]


def test_a_page_draws_the_most_troubled_lanes_and_counts_the_rest():
    result = deviation(pods=MAX_LANES + 70)
    chart = charts.timeline(result)
    drawn = {lane["name"] for lane in chart["open"] + chart["folded"]}
    assert (len(drawn), chart["omitted"]) == (MAX_LANES, 70)
    assert {lane["name"] for lane in result["timeline"]["lanes"] if lane["warnings"]} <= drawn
