"""Slow and failing lookups, as real resolvers in a `restricted` namespace meet them."""

import subprocess
from functools import partial
from pathlib import Path

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults._sandbox.images.building import libraries_of
from chaoskube_faults._sources.programs import cached
from chaoskube_faults._sources.programs.apt import fetch_from_system
from chaoskube_faults.actions import adjust_fault, lift_faults
from chaoskube_faults.dns.actions import delay_dns, fail_dns
from chaoskube_shared.names import DNS_LABEL
from support.callers import RESTRICTED, call, restrict
from support.cluster import PROXIES, Cluster, eventually
from support.commands import cli, results_in

LOOK_UP_WITH_MUSL = """
#include <netdb.h>
#include <stdio.h>
int main(int count, char **words) {
    struct addrinfo *found;
    int error = getaddrinfo(words[1], 0, 0, &found);
    return puts(error ? gai_strerror(error) : "web") < 0;
}
"""
# What each says when the name `web` is found, and for each outcome.
RESOLVERS = {
    "glibc": "wget -qO- http://{}",
    "musl": "look-up {}",
    "go": "env GODEBUG=netdns=go kubectl --server=http://{} get --raw /",
}
FAILURES = {
    "servfail": {"glibc": "bad address", "musl": "Try again", "go": "server misbehaving"},
    "nxdomain": {"glibc": "bad address", "musl": "Name does not resolve", "go": "no such host"},
    "drop": {"glibc": "bad address", "musl": "Try again", "go": "i/o timeout"},
}
IMPATIENT = {"options": [{"name": "timeout", "value": "1"}, {"name": "attempts", "value": "1"}]}


@pytest.fixture
def served(cluster):
    restrict(cluster)
    cluster.workload(container=RESTRICTED)
    cluster.service()
    cluster.service("other", selector={"app": "web"})
    cluster.ready()


def settings_of(cluster, workload):
    return set(call(cluster, "cat /etc/resolv.conf", workload)[0].splitlines())


def test_only_the_workloads_lookups_are_slow_and_its_budget_is_kept(cluster, ns, served):
    cluster.workload("caller", replicas=2, container=RESTRICTED, dnsConfig={"searches": ["corp.test"]})
    cluster.workload("lookalike", replicas=0, container=RESTRICTED, labels={"app": "caller", "copy": "yes"})
    budget = {"selector": {"matchLabels": {"app": "caller"}}, "minAvailable": 1}
    cluster.create(kube.BUDGETS, "caller", spec=budget)
    cluster.ready("caller", 2)
    before, full_name = settings_of(cluster, "caller"), f"web.{ns}.svc.cluster.local"

    with View(cluster.api, Query(kube.PODS, ns, "app=caller")) as view:
        states = view.every_state(600)
        next(states)
        fault = delay_dns(ns, "caller", "300ms", names=["web", "Web.*.svc.cluster.local."])
        for (pods,) in states:
            assert any(map(objects.is_ready, pods))
            if all(DNS_LABEL in objects.labels_of(pod) for pod in pods):
                break

    assert [line.split()[0] for line in settings_of(cluster, "caller") - before] == ["nameserver"]
    assert (call(cluster, "wget -qO- other")[0], fault["hits"]) == ("web", 0)
    said, seconds = call(cluster, f"wget -qO- {full_name}")
    assert (said, seconds >= 5 * 0.3) == ("web", True)
    told = f"with ndots:5, a lookup of {full_name} takes 5 queries in turn, and so waits 1.5s"
    eventually(lambda: fault["strength"][0]["measured"].partition("; ")[2], told, 10)
    adjust_fault(delay="1s")
    assert call(cluster, "wget -qO- web")[1] >= 1
    cluster.kubectl("scale", "deployment/lookalike", "--replicas=1")
    (lookalike,) = cluster.until(kube.PODS, lambda pods: pods, "copy=yes")
    assert lookalike["spec"]["dnsPolicy"] == "ClusterFirst"

    lift_faults()
    assert {pod["spec"]["dnsPolicy"] for pod in cluster.list(kube.PODS)} == {"ClusterFirst"}


def musl_program(folder):
    """Debian has the library, but no program that is linked with it."""
    packages = cached("test-musl-1", partial(fetch_from_system, ["musl-dev"]))
    (library,), (headers,) = packages.glob("usr/lib/*-musl"), packages.glob("usr/include/*-musl")
    command = ["cc", "-static", "-nostdlib", "-I", headers, "-o", folder / "look-up", "-xc", "-", "-xnone"]
    subprocess.run(
        [*command, library / "crt1.o", library / "libc.a", "-lgcc"], input=LOOK_UP_WITH_MUSL, text=True, check=True
    )
    return folder / "look-up"


@pytest.mark.thorough
def test_glibc_musl_and_go_all_meet_each_fault(cluster, ns, served, tmp_path):
    kubectl = cluster.sandbox.programs.kubectl.resolve()
    # kubectl needs the loader, which ldd names only for a program that also has libraries.
    files = {name: file for name, file in libraries_of([Path("/bin/sh")]).items() if "/" in name}
    cluster.publish(
        tmp_path, f"{ns}/resolvers", files | {"bin/kubectl": kubectl, "bin/look-up": musl_program(tmp_path)}
    )
    cluster.workload("caller", image=f"{ns}/resolvers:1", container=RESTRICTED, dnsConfig=IMPATIENT)
    cluster.ready("caller")

    for outcome, expected in FAILURES.items():
        fail_dns(ns, "caller", outcome, names="web")
        for resolver, command in RESOLVERS.items():
            assert expected[resolver] in call(cluster, command.format("web"))[0], (outcome, resolver)
            assert call(cluster, command.format("other"))[0] == "web", (outcome, resolver)
        lift_faults()
        cluster.ready("caller")
    delay_dns(ns, "caller", "400ms")
    for resolver, command in RESOLVERS.items():
        said, seconds = call(cluster, command.format(f"web.{ns}.svc.cluster.local"))
        assert (said, seconds >= 4 * 0.4) == ("web", True), resolver


@pytest.mark.thorough
def test_pods_that_cannot_be_evicted_yet_get_answers_from_the_successor_of_a_killed_proxy(cluster, ns, served):
    cluster.workload("caller", container=RESTRICTED)
    cluster.ready("caller")
    fault = fail_dns(ns, "caller")
    budget = {"selector": {"matchLabels": {"app": "caller"}}, "minAvailable": 1}
    cluster.create(kube.BUDGETS, "caller", spec=budget)
    assert "bad address" in call(cluster, "wget -qO- web")[0]

    cluster.signal(*Cluster(cluster.sandbox, PROXIES).list(kube.PODS), 9)

    eventually(lambda: call(cluster, "wget -qO- web")[0], "web")
    assert (len(cluster.list(kube.PODS, DNS_LABEL)), fault["ended_early"]) == (1, True)
    cluster.api.delete(kube.BUDGETS.at(ns, "caller"))
    eventually(cluster.ours, [])
    assert cluster.list(kube.PODS, DNS_LABEL) == []


def test_a_workload_that_it_cannot_reach_is_refused(cluster, ns):
    cluster.workload("own-servers", replicas=0, dnsPolicy="Default")
    cluster.workload("pinned")
    cluster.create(kube.BUDGETS, "pinned", spec={"selector": {"matchLabels": {"app": "pinned"}}, "maxUnavailable": 0})
    with pytest.raises(ActivityFailed, match=r"because of its spec\.template\.spec\.dnsPolicy"):
        fail_dns(ns, "own-servers")
    with pytest.raises(ActivityFailed, match="poddisruptionbudget/pinned allows no eviction"):
        fail_dns(ns, "pinned")
    with pytest.raises(ActivityFailed, match="not the name of a host"):
        fail_dns(ns, "pinned", names="http://web:80")


@pytest.mark.thorough
@pytest.mark.parametrize(("on_failure", "exit_code"), [("exit 7", 1), ("true", 0)])
def test_init_tells_a_program_that_gives_up_from_one_that_tries_again(
    cluster, ns, served, tmp_path, on_failure, exit_code
):
    script = f"trap 'exit 0' TERM; while sleep 0.5; do wget -qO- web || {on_failure}; done"
    cluster.workload("caller", container=RESTRICTED | {"command": ["sh", "-c", script]})
    cluster.ready("caller")
    cli("init", "dns-outage", "caller", "-n", ns, "-o", path := tmp_path / "dns.json")
    assert "evicted before the fault and again after it" in " ".join(cli("plan", path).split())

    variables = ("--var", "outage_seconds=3", "--var", "max_outage=0s" if not exit_code else "names=web")
    cli("run", path, *variables, "--report-dir", tmp_path, expect=exit_code)

    assert ("exited with code 7" in results_in(tmp_path)[0]["cause"]) == bool(exit_code)


@pytest.mark.thorough
@pytest.mark.parametrize(("on_success", "exit_code"), [("true", 1), ("rm -f /dev/shm/broken", 0)])
def test_init_judges_the_recovery_of_the_pods_that_met_the_outage(cluster, ns, served, tmp_path, on_success, exit_code):
    script = f"trap 'exit 0' TERM; while sleep 0.5; do wget -qO- web && {on_success} || touch /dev/shm/broken; done"
    probe = {"exec": {"command": ["test", "!", "-e", "/dev/shm/broken"]}, "periodSeconds": 1, "failureThreshold": 1}
    cluster.workload("caller", container=RESTRICTED | {"command": ["sh", "-c", script], "readinessProbe": probe})
    cluster.ready("caller")
    cli("init", "dns-outage", "caller", "-n", ns, "-o", path := tmp_path / "dns.json")

    variables = ("--var", "outage_seconds=6", "--var", "ready_limit=20s")
    cli("run", path, *variables, "--report-dir", tmp_path, expect=exit_code)

    assert ("the same pods are Ready again" in results_in(tmp_path)[0]["cause"]) == bool(exit_code)
