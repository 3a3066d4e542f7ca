"""Facts in the config file reach the predictions, and the reports show what rests on the program."""

import re
from pathlib import Path

import pytest

from support.audits import audit, stored
from support.fleets import IMAGE, pausing, service, sound, workload
from support.predicted import stating

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ABRUPT = sound(container={})


def configure(workloads):
    Path("chaoskube-faults.yaml").write_text(f"workloads: {workloads}")


@pytest.mark.parametrize("name", ["deployment/web", "shop/deploy/web"])
def test_facts_decide_the_verdict_and_remove_the_mark(name):
    assert "breaks~" in audit(ABRUPT)
    configure(f"{{{name}: {{serves-after-sigterm: 10, finishes-requests: true, needs: []}}}}")
    assert "~" not in audit(stating(ABRUPT, serves_after_sigterm="0s"), expect=0)


def test_what_breaks_whatever_the_program_does_is_not_marked():
    assert "~" not in audit(sound(container={}, strategy={"type": "Recreate"}))


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        ("{deployment/web: {start-in: 4s}}", "there is no fact 'start-in': did you mean starts-in?"),
        ("{deployment/web: {at-least: most}}", "workloads: deployment/web: at-least cannot be 'most'"),
        ("{web: {at-least: 2}}", "name a workload as deployment/web"),
        ("{deployment/web: 2}", "workloads.deployment/web"),
    ],
)
def test_a_bad_entry_is_refused(workloads, message):
    configure(workloads)
    assert message in " ".join(audit(sound(), expect=2).split())


@pytest.mark.parametrize(
    ("workloads", "facts", "note"),
    [
        (
            "{deployment/wep: {at-least: 1}}",
            {},
            "deployment/wep, which is not in this audit: did you mean deployment/web?",
        ),
        ("{bank/deployment/web: {at-least: 9}}", {}, "bank/deployment/web, which is not in this audit"),
        ("{}", {"at_leats": "2"}, "did you mean at-least?"),
        ("{}", {"needs": "service/gone"}, "service/gone in shop, which is not in this audit"),
        ("{}", {"measured_on": f"{IMAGE}:0"}, f"measured on {IMAGE}:0, which it does not run"),
        ("{}", {"measured_on": f"{IMAGE}:1"}, None),
    ],
)
def test_a_fact_that_may_mislead_is_named(workloads, facts, note):
    configure(workloads)
    audit(stating(sound(), **facts), "--report-dir", "out", expect=0)
    notes = stored("out/audit.json")["notes"]
    assert [note in found for found in notes] == [True] if note else not notes


def test_the_report_draws_callers_before_what_they_need_even_in_a_circle():
    def calling(name, *hosts):
        return sound(name, container=pausing(5) | {"args": [f"http://{host}" for host in hosts]})

    items = [*calling("front", "web", "store"), *calling("web", "store", "till"), *calling("till", "web")]
    printed = audit([*items, workload("store"), service("store")], "--report-dir", "out", "--incident", "node-drain")
    assert "fail with it: deployment/front, deployment/till, deployment/web" in printed
    page = Path("out/report.html").read_text()
    boxes = re.findall(r'<rect class="(\w+)" x="([\d.]+)".*?>deployment/(\w+)</text>', page)
    left = {name: float(x) for _, x, name in boxes}
    assert left["front"] < left["web"] < left["store"]
    assert [name for state, _, name in boxes if state == "fails"] == ["store"]
    assert page.count(" needs deployment/") == 2 * 5  # each line has a title, which the drawing's label repeats
