import pytest

from chaoskube_faults._kube.model import workload_of
from chaoskube_faults.workload._triggers import _Own


@pytest.mark.parametrize(("uid", "finished"), [("old", False), ("new", True)])
def test_a_rollout_is_not_finished_while_the_watch_on_pods_still_shows_the_old_one(uid, finished):
    workload = {
        "kind": "Deployment",
        "metadata": {"name": "web", "generation": 2},
        "spec": {"replicas": 1},
        "status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
    }
    pod = {"metadata": {"uid": uid}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert _Own(workload_of(workload), [pod]).has_replaced({"old"}) is finished
