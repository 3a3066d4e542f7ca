"""A store without a persistent volume loses its data with its pod, and both the audit and a drain say so."""

import pytest

from chaoskube_faults.node._drain import _notes_on, _objections_to_losses
from support.audits import audit
from support.fleets import service, workload

SCRATCH, CLAIM = {"emptyDir": {}}, {"persistentVolumeClaim": {"claimName": "data"}}


def store(image, mounted, unmounted=(), **spec):
    volumes = [{"name": f"v{number}", **one} for number, one in enumerate([*mounted, *unmounted])]
    mounts = [{"name": one["name"], "mountPath": f"/{one['name']}"} for one in volumes[: len(mounted)]]
    return workload(container={"image": image, "volumeMounts": mounts}, pod={"volumes": volumes}, **spec)


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(
    ("item", "is_erased", "objects", "notes"),
    [
        (store("postgres:17", [SCRATCH]), True, True, True),
        (store("postgres:17", [SCRATCH], [CLAIM]), True, True, True),
        (store("redis:7", []), True, False, False),
        (store("postgres:17", [SCRATCH, CLAIM]), False, False, True),
        (store("postgres:17", [{"hostPath": {"path": "/data"}}]), False, False, False),
        (store("memcached:1", [SCRATCH]), False, False, True),
        (store("postgres-exporter:1", [SCRATCH]), False, False, True),
        (store("nginx:1", [SCRATCH]), False, False, True),
    ],
)
def test_only_a_store_without_a_lasting_volume_is_said_to_lose_data(item, is_erased, objects, notes):
    said = audit([item, service()], "--incident", "node-drain")
    assert ("erased whenever its pod is replaced. Put the data on a PersistentVolumeClaim" in said) == is_erased
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    pod = item["spec"]["template"] | {"kind": "Pod", "metadata": {"name": "web-1", "ownerReferences": [owner]}}
    assert [guard for guard, _ in _objections_to_losses([pod])] == ["lost-work"] * objects
    assert any("emptyDir volumes of pod/web-1" in note for note in _notes_on({"spec": {}}, [pod])) == notes


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(("image", "may_roll"), [("nginx:1", True), ("postgres:17", False)])
def test_only_a_workload_without_data_is_told_to_go_back_to_a_rolling_update(image, may_roll):
    said = audit([store(image, [], strategy={"type": "Recreate"}), service()], "--incident", "rollout")
    assert ("set spec.strategy.type to RollingUpdate" in said) == may_roll
