"""A hook's text gives the time that the kubelet and a shell would really take, or says that it cannot tell."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._kube.model.hooks import read_hook

VARIABLES = {"PAUSE": "7", "SECRET": None}


def run(*command):
    return read_hook({"exec": {"command": list(command)}}, VARIABLES)


@pytest.mark.parametrize(
    ("script", "pause", "is_known"),
    [
        ("sleep 0", 0, True),
        ("/bin/sleep 1m 5", 65, True),
        ("echo stopping >> /proc/1/fd/1 2>&1; sleep 2 && exec sleep 3", 5, True),
        ("# don't sleep 9\nsleep 4\n", 4, True),
        ("echo sleep 9", 0, True),
        ("touch /tmp/draining", 0, True),
        ('sleep "$PAUSE"', 7, True),
        ("sleep ${UNSET:-8}", 8, True),
        ("sleep ${SECRET:-8}", 0, False),
        ("sleep $(cat /pause)", 0, False),
        ("sleep 5 || true", 5, True),
        ("/drain || sleep 5", 0, False),
        ("/drain; sleep 1", 1, False),
        ("while [ -e /tmp/busy ]; do sleep 1; done", 0, False),
        ("if [ -e /a ]; then sleep 900; fi; sleep 4", 4, False),
        ("while true; do sleep 1; done", math.inf, True),
        ("while true; do /idle && break; sleep 1; done", 0, False),
        ("sleep infinity", math.inf, True),
        ("sleep 9 &", 0, True),
        ("sleep 9 & wait", 0, False),
        ("nginx -s quit; sleep 9", 0, True),
        ("kill -TERM 1 && sleep 9", 0, True),
        ("kill -USR1 1; sleep 9", 9, False),
        ("sleep 5; nginx -s quit; while killall -0 nginx; do sleep 1; done", 5, True),
        ("sleep 'unclosed", 0, False),
    ],
)
def test_the_pause_of_a_script(script, pause, is_known):
    hook = run("/bin/bash", "-ec", script)
    assert (hook.pause, hook.is_pause_known) == (pause, is_known)


@pytest.mark.parametrize(
    "command",
    [
        ["sleep 5"],
        ["/bin/sh", "sleep 5"],
        ["sh", "-c", "sleep", "5"],
        ["sleep", "$(PAUSE)"],
        ["sleep", "5", "&&", "true"],
    ],
)
def test_a_command_that_needs_a_shell_and_has_none_fails_at_once(command):
    assert (run(*command).seconds, run(*command).is_known) == (0, True)


def test_a_sleep_after_the_signal_still_delays_the_stop():
    assert run("sh", "-c", "sleep 2; kill 1; sleep 900").seconds == 902


@given(st.lists(st.sampled_from([*"\n;&|()'\"#$>\\", " ", "sleep ", "1", "env ", "do ", "done", "while ", "&&"])))
def test_any_script_is_read(parts):
    hook = run("sh", "-c", "".join(parts))
    assert 0 <= hook.pause <= hook.seconds
