"""`audit --base --prove` replays the change itself. Each test boots several sandboxes."""

import json

import pytest

from support.commands import start
from support.fleets import IMAGE, claim, made, mounting, pausing, service, sound, workload
from support.repositories import committed, written

pytestmark = pytest.mark.own_sandbox
NEXT = {"image": f"{IMAGE}:2"}


def upgraded(folder, before, after, *, expect):
    committed(folder, {"all.yaml": before})
    written(folder, {"all.yaml": after})
    process = start(
        "audit", ".", "--base", "HEAD", "--prove", "--incident", "rollout", "--json", cwd=folder, stderr=None
    )
    result = json.loads(process.communicate()[0])
    assert process.returncode == expect, result
    return {one["workload"].partition("/")[2]: one for one in result["findings"]}, result["base"]


def selecting_more(item):
    item["spec"]["selector"]["matchLabels"]["tier"] = item["spec"]["template"]["metadata"]["labels"]["tier"] = "front"
    return item


def test_the_api_server_refuses_what_cannot_be_changed(tmp_path):
    def fleet(later):
        change = selecting_more if later else lambda item: item
        secret = {"env": [{"name": "PASSWORD", "value": "hunter2"}]}
        once, hook = (
            workload(name, kind="Job", container=secret | (NEXT if later else {})) for name in ("once", "hook")
        )
        hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
        larger, headless = claim("store"), service("named")
        larger["spec"]["resources"]["requests"]["storage"] = "2Mi" if later else "1Mi"
        headless["spec"] |= {"clusterIP": "None"} if later else {}
        frozen = made("v1", "ConfigMap", "settings", "shop", immutable=True, data={"later": str(later)})
        return [
            *(change(sound("sound")[0]), *sound("sound")[1:], change(workload("weak")), service("weak"), once, hook),
            *(workload("store", pod=mounting("store"), strategy={"type": "Recreate"}), larger),
            *(
                workload("named"),
                headless,
                workload("set", container={"envFrom": [{"configMapRef": {"name": "settings"}}]}),
            ),
            *(frozen, workload("recreated", kind="Job", ttlSecondsAfterFinished=0, container=NEXT if later else {})),
        ]

    findings, _ = upgraded(tmp_path, fleet(False), fleet(True), expect=1)
    refused = {name: one for name, one in findings.items() if one["proved"]}
    assert refused.keys() == {"sound", "weak", "once", "named", "set"}
    assert {(one["proved"], one["causes"][0]) for one in refused.values()} == {("deviated", "update-refused")}
    assert (refused["sound"]["change"], refused["weak"]["change"]) == ("new", "worse")
    assert "spec.selector: field is immutable" in refused["sound"]["evidence"]["cause"]
    assert "hunter2" not in json.dumps(findings)


@pytest.mark.thorough
def test_the_upgrade_is_judged_and_so_is_the_rollout_after_it(tmp_path):
    def on_port(name, number):
        deployment, front, kept = sound(name, container=pausing(5) | {"ports": [{"containerPort": number}]})
        deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": number}}
        front["spec"]["ports"][0]["targetPort"] = number
        return [deployment, front, kept]

    before = [
        *sound("bumped"),
        *on_port("moved", 8080),
        *sound("hasty"),
        *sound("mended", container={}),
        *sound("same"),
    ]
    after = [
        *sound("bumped", container=pausing(5) | NEXT),
        *on_port("moved", 9090),  # each version is sound, but the Service moves while the old pods still serve
        *sound("hasty", container={}),  # the upgrade still stops pods that pause
        *sound("mended"),  # the upgrade still stops pods that do not
        *sound("same"),
    ]
    findings, base = upgraded(tmp_path, before, after, expect=1)
    assert {name: (one["predicted"], one["proved"]) for name, one in findings.items()} == {
        "bumped": ("holds", "held"),
        "moved": ("holds", "deviated"),
        "hasty": ("breaks", "deviated"),
        "mended": ("holds", None),
    }, findings
    assert [one["workload"] for one in base["mended"]] == ["deployment/mended"]
