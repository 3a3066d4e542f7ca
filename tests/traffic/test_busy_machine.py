"""A sound Service in a cluster whose endpoints follow far later than the experiment asked for."""

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import objects
from chaoskube_faults.traffic._trust import BusyMachine
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed

SOUND = {
    "readinessProbe": {"httpGet": {"port": 8080}, "timeoutSeconds": 5},
    "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
}


def test_requests_that_a_starved_controller_loses_are_no_deviation(cluster, ns):
    cluster.workload(replicas=2, container=SOUND)
    cluster.service()
    pod, _ = cluster.ready(count=2)
    assert requests_succeed(ns, "web", rate=20)
    delay_endpoints(ns, "web", "2s")
    Run.of().clock.begin_method()

    cluster.kill("kube-controller-manager", signal="STOP")
    try:
        cluster.kubectl("delete", "pod", objects.name_of(pod))
    finally:
        cluster.kill("kube-controller-manager", signal="CONT")

    with pytest.raises(ActivityFailed, match=r"failed \d+ request.* the endpoints lagged by .*, where 2s") as failure:
        requests_succeed(ns, "web", rate=20)
    assert isinstance(failure.value.__cause__, BusyMachine)
