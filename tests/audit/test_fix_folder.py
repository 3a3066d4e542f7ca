"""`--fix-dir` only adds, and what it writes works in the real kustomize."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from support.audits import audit, command, contents
from support.commands import ROOT
from support.docs import blocks_in
from support.fleets import PROBED, saved_fleet, service, workload

pytestmark = pytest.mark.usefixtures("in_tmp_path")
INDEX, PAUSE = Path("fixes/kustomization.yaml"), Path("fixes/shop.deployment.web.pre-stop.yaml")


def weak(name="web", ns="shop", replicas=2):
    return [workload(name, ns, replicas=replicas, container=PROBED), service(name, ns)]


@pytest.mark.parametrize(
    "settings",
    [
        {"namespace": "store"},
        {"namePrefix": "live-", "replicas": [{"name": "web", "count": 1}]},
        {"namespace": "store", "nameSuffix": "-eu", "labels": [{"pairs": {"tier": "live"}, "includeSelectors": True}]},
    ],
)
def test_the_manuals_steps_put_the_fixes_of_an_overlay_in_force_and_keep_them(settings):
    section = re.search(r"## Fixes\n(.+?)\n## ", (ROOT / "docs/audit.md").read_text(), re.DOTALL)[1]
    first, later = (shlex.split(block)[1:] for block in blocks_in(section, "sh")[:2])
    for folder in ("base", "overlays/production"):
        Path(folder).mkdir(parents=True)
    saved_fleet(Path("base"), weak(replicas=3))
    Path("base/kustomization.yaml").write_text("resources: [fleet.yaml]")
    Path("overlays/production/kustomization.yaml").write_text(yaml.dump({"resources": ["../../base"], **settings}))

    command(*first, expect=1)
    Path(re.search(r"save this as `(.+?)`", section)[1]).write_text(blocks_in(section, "yaml")[0])
    written = contents(first[-1])
    command(*later, expect=0)
    command(*first, expect=1)
    assert contents(first[-1]) == written

    saved_fleet(Path("base"), [*weak(replicas=3), *weak("cart")])
    assert "1 of 2 workloads breaks" in command(*later, expect=1)
    command(*later, expect=0)


def test_an_edited_fix_stays_and_is_named():
    audit(weak(), "--fix-dir", "fixes")
    assert "Each pod takes 5 s longer to stop." in PAUSE.read_text()
    PAUSE.write_text(PAUSE.read_text().replace("seconds: 5", "seconds: 20"))
    before = contents("fixes")
    assert f"{PAUSE} differs" in audit(weak(), "--fix-dir", "fixes")
    assert contents("fixes") == before


def test_an_edited_kustomization_only_gains_entries():
    audit(weak(), "--fix-dir", "fixes")
    Path("fixes/mine.yaml").write_text("a: b")
    edited = INDEX.read_text().replace(f"- path: {PAUSE.name}", "- path: 'mine.yaml' # Prüfung") + "namespace: shop\n"
    INDEX.write_text(edited, "utf-8-sig", newline="\r\n")

    assert f"{PAUSE.name} is not listed" in audit([*weak(), *weak("cart")], "--fix-dir", "fixes")

    lines = INDEX.read_bytes().decode("utf-8-sig").split("\r\n")
    assert [line for line in lines if "cart" not in line] == edited.split("\n")
    index = yaml.safe_load(INDEX.read_bytes())
    assert index["resources"][-1] == "shop.poddisruptionbudget.cart.budget.yaml"
    assert index["patches"] == [{"path": "mine.yaml"}, {"path": "shop.deployment.cart.pre-stop.yaml"}]


def test_a_deleted_fix_is_written_anew_and_listed_once():
    audit(weak(), "--fix-dir", "fixes")
    before = contents("fixes")
    for path in (PAUSE, INDEX):
        path.unlink()
        audit(weak(), "--fix-dir", "fixes")
        assert contents("fixes") == before


def test_a_patch_whose_workload_is_gone_stays_and_is_named():
    audit(weak(), "--fix-dir", "fixes")
    assert f"{PAUSE} patches deployment/web, which is not in this input" in audit(weak("cart"), "--fix-dir", "fixes")
    assert PAUSE.exists()


def test_the_longest_name_gets_a_file():
    item = workload(replicas=2)
    item["metadata"]["name"] = "a" * 253
    audit([item], "--fix-dir", "fixes", "--experiment-dir", "chaos")
    assert (len(contents("fixes")), len(contents("chaos"))) == (2, 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("app.yaml", "which no audit wrote"),
        ("kustomization.yaml", "a kustomization of its own"),
        ("Kustomization", "a kustomization of its own"),
    ],
)
def test_a_folder_that_serves_another_purpose_is_refused(name, message):
    Path("fixes").mkdir()
    Path("fixes", name).write_text("resources: []")
    assert message in audit(weak(), "--fix-dir", "fixes", expect=2)
    assert contents("fixes") == {name: b"resources: []"}
