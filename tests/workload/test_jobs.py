"""The action `start_job`, and the probe `job_starts_within`."""

import pytest

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.model import workload_of
from chaoskube_faults.workload._jobs import spec_for_one_pod
from support.cluster import pod_spec
from support.commands import activity, experiment, run

LIMITS = {"activeDeadlineSeconds": 2, "backoffLimit": 0}


@pytest.mark.parametrize("kind", ["Job", "CronJob"])
def test_the_new_job_keeps_the_limits_and_runs_one_pod_now(kind):
    spec = LIMITS | {"parallelism": 5, "completions": 9, "suspend": True, "template": {"spec": pod_spec()}}
    item = {"kind": kind, "metadata": {"name": "a"}, "spec": spec if kind == "Job" else {"jobTemplate": {"spec": spec}}}
    made = spec_for_one_pod(workload_of(item))
    assert (made.pop("template")["spec"], made) == (pod_spec(), LIMITS | {"completions": 1})


@pytest.mark.thorough
def test_an_experiment_sees_one_job_start_and_another_miss_its_own_deadline(cluster, ns, tmp_path):
    method = []
    for name, limits, placement in [("tick", {}, {}), ("late", LIMITS, {"schedulerName": "none"})]:
        job = {"spec": limits | {"template": {"spec": pod_spec(restartPolicy="Never", **placement)}}}
        cluster.create(kube.CRON_JOBS, name, spec={"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": job})
        target = {"ns": ns, "workload": f"cronjob/{name}"}
        method.append(activity("workload.actions.start_job", f"start {name}", **target))
        method.append(activity("workload.probes.job_starts_within", name, tolerance=True, **target))

    result = run(tmp_path, experiment(*method), expect=1)

    assert [probe["met"] for probe in result["probes"] if probe["section"] == "method"] == [True, False]
    assert "cronjob/late has failed: DeadlineExceeded" in result["cause"]
