"""How the tests are laid out, and how each says what it needs.

The folders mirror the source: the tests of `_kube` are in `kube/`, and those of a family are in the folder of its name.
`project/` tests the docs, the examples, the packaging and the stored formats. `support/` holds what tests share.

| The test needs | It says so with |
| --- | --- |
| nothing | no marker; `make quick` runs only these |
| sockets, or a program such as helm or a browser | `pytest.mark.tools` |
| a cluster | the fixture `cluster` or `ns`, which gives it a namespace in its worker's sandbox |
| a sandbox of its own, as `--sandbox` and `--prove` boot | `pytest.mark.own_sandbox` |

A test whose fixtures lead to the worker's sandbox is marked `shared_sandbox` here. Prefer that sandbox, because a boot
is slow. `thorough` and `compatibility` leave a test to the make targets of those names.

No test may reach a cluster that it did not ask for, so the environment is settled before anything reads it.
"""

import os
import shutil
import signal
import statistics
import tempfile
import uuid

import pytest
from hypothesis import settings

for name in [name for name in os.environ if name.startswith(("KUBE", "CHAOSKUBE_", "CHAOSTOOLKIT_"))]:
    del os.environ[name]
_FOLDER = tempfile.mkdtemp(prefix="chaoskube-tests-")
os.environ["KUBECONFIG"] = f"{_FOLDER}/kubeconfig"
os.environ["CHAOSKUBE_PROOF_CACHE"] = f"{_FOLDER}/proofs"
# Several sandboxes share the cores. Go programs that have one thread each spend less time looking for work.
os.environ["GOMAXPROCS"] = "1"

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["support.fixtures"]
_SLOW_KINDS = ("own_sandbox", "shared_sandbox", "tools")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "sandbox" in item.fixturenames:
            item.add_marker("shared_sandbox")
    items.sort(key=_place_in_the_run)


def _place_in_the_run(item):
    """Slow kinds of test go first, so that the quick ones fill the time while the last slow ones end."""
    return [not item.get_closest_marker(name) for name in _SLOW_KINDS]


@pytest.fixture(autouse=True)
def _without_a_cluster(request, monkeypatch):
    """A worker's sandbox stays up for its later tests, and those that did not ask for it must not find it."""
    if "sandbox" not in request.fixturenames:
        monkeypatch.setenv("KUBECONFIG", f"{_FOLDER}/none")


@pytest.fixture(autouse=True)
def _with_renderers(request):
    if any(map(request.node.get_closest_marker, _SLOW_KINDS)):
        request.getfixturevalue("renderers")


@pytest.fixture(autouse=True)
def _without_earlier_proofs(monkeypatch):
    monkeypatch.setenv("CHAOSKUBE_PROOF_CACHE", f"{_FOLDER}/proofs-{uuid.uuid4()}")


def pytest_terminal_summary(terminalreporter):
    """The figures of `make soak`."""
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    kills = [dict(report.user_properties) for report in reports if "running" in dict(report.user_properties)]
    if clean := [kill["seconds"] for kill in kills if "seconds" in kill]:
        terminalreporter.write_line(
            f"{len(kills)} kills, {sum(kill['running'] for kill in kills)} of them before the run's own end: "
            f"{len(clean)} left nothing (median {statistics.median(clean):.1f} s, slowest {max(clean):.1f} s), "
            f"{sum('inert' in kill for kill in kills)} left inert objects for `cleanup`"
        )


def pytest_unconfigure():
    shutil.rmtree(_FOLDER, ignore_errors=True)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
