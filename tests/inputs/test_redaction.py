import base64
import html
import json
import logging
from urllib.parse import quote, quote_plus

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._inputs.redaction import HIDDEN, Redactor
from chaoskube_faults._runs.verdicts.judging import judge
from support.commands import cli, experiment, saved
from support.journals import FAULT, MET, journal
from support.servers import http_server

HEAD, TAIL = "Zq7xK", "W9vJp"
secret_values = st.text(st.characters(codec="utf-8") | st.sampled_from(" \n\t\"'\\/%&+=<é€😀"), max_size=12).map(
    lambda middle: HEAD + middle + TAIL
)
ENCODINGS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "repr of a repr": lambda value: repr([repr(value)]),
    "bytes": lambda value: repr(value.encode()),
    "json": json.dumps,
    "json in json": lambda value: json.dumps(json.dumps(value)),
    "path": quote,
    "query": quote_plus,
    "query in a query": lambda value: quote_plus(quote_plus(value)),
    "html": html.escape,
}
PLACES = [
    lambda text: text,
    lambda text: {"output": {"body": ["a", text]}},
    lambda text: {"status": text, "type": text},
    lambda text: {text: 1},
]


@given(
    secret_values,
    st.sampled_from(["key", "status", "type", "verdict"]),
    st.sampled_from(sorted(ENCODINGS)),
    st.sampled_from(PLACES),
)
def test_a_secret_goes_in_any_encoding_from_any_place(value, key, encoding, place):
    shown = str(Redactor({"shop": {key: value}})(place(f"before {ENCODINGS[encoding](value)} after")))
    assert (HEAD in shown, TAIL in shown) == (False, False)
    assert ("before" in shown, "after" in shown) == (True, True)


@given(secret_values, st.text("abc", max_size=5))
def test_a_password_cannot_be_read_from_a_basic_header(value, user):
    header = base64.b64encode(f"{user}:{value}".encode()).decode()
    assert HIDDEN in Redactor({"shop": {"key": value}}).text(header)


@pytest.mark.parametrize("value", ["a b+c/é=&d", "line one\nline two"])
def test_a_secret_goes_from_a_url_as_an_http_probe_sends_it(value):
    url = requests.Request("GET", f"http://shop.test/{value}", params={"q": value}).prepare().url
    assert Redactor({"shop": {"key": value}}).text(url) == f"http://shop.test/{HIDDEN}?q={HIDDEN}"


def test_a_secret_that_is_a_journals_own_word_leaves_the_journal_readable():
    content = {"status": "completed", "output": "completed"}
    assert Redactor({"shop": {"key": "completed"}})(content) == {"status": "completed", "output": HIDDEN}


def test_no_file_of_a_run_holds_a_secret(tmp_path):
    secrets = {"status": f"{HEAD} é+/{TAIL}", "type": f"{TAIL}-{HEAD}", "key": f"{HEAD}-first\n{TAIL}-second"}
    with http_server(lambda request: (500, {}, request.path.encode())) as address:
        provider = {"type": "http", "url": f"http://{address}/${{status}}", "secrets": ["shop"]}
        provider["arguments"] = {"a": "${type}", "b": "${key}"}
        probe = {"type": "probe", "name": "echo", "provider": provider}
        content = experiment(probe, hypothesis=[], secrets={"shop": secrets})
        path = saved(tmp_path, content)
        (folder := tmp_path / "out").mkdir()
        said = cli("run", path, "--verbose", "--report-dir", folder, cwd=folder, expect=3)
        said += cli("--log-file", "chaos.log", "--verbose", "run", path, program="chaos", cwd=folder, expect=1)
    written = said + "".join(file.read_text() for file in folder.iterdir())
    assert f"/{HIDDEN}?a={HIDDEN}&b={HIDDEN}" in written
    assert (HEAD in written, TAIL in written) == (False, False)


def test_secrets_go_wherever_they_appear():
    secrets = {"k8s": {"KUBERNETES_API_KEY": "open-sesame", "KUBERNETES_CONTEXT": "staging"}, "db": {"pin": 123456}}
    content = {
        "secrets": secrets,
        "output": ["staging said: open-sesame, 123456", "https://me:hunter2@example.test/"],
        "headers": {"Authorization": "Bearer abcdef"},
        "echo": "sent Bearer abcdef",
    }
    redacted = Redactor(secrets, content)(content)
    assert redacted["output"] == [f"staging said: {HIDDEN}, {HIDDEN}", f"https://me:{HIDDEN}@example.test/"]
    assert not any(secret in json.dumps(redacted) for secret in ("sesame", "abcdef", "123456"))


def test_no_part_of_a_secret_survives_in_a_message_that_is_cut_short():
    long, defaulted = "sesame" * 50, {"db_password": {"type": "env", "key": "X", "default": "hunter2"}}
    content = experiment(secrets={"shop": {"key": long}}, configuration=defaulted)
    outputs = [long, {"password": "sesame"}, "as hunter2"]
    result = judge(journal(after=[MET | {"output": output} for output in outputs], experiment=content), faults=[FAULT])
    assert [probe["message"].count(HIDDEN) for probe in result["probes"][1:]] == [1, 1, 1]


def test_a_logged_traceback_is_redacted():
    record = logging.makeLogRecord({"exc_info": (OSError, OSError("rejected open-sesame"), None)})
    Redactor({"shop": {"key": "open-sesame"}}).filter(record)
    assert logging.Formatter().format(record).strip() == f"OSError: rejected {HIDDEN}"
