"""SECURITY.md explains each permission that `rbac` prints, and no other."""

import re

import pytest

from chaoskube_faults._families import CAPABILITIES
from chaoskube_faults._runs.checks.roles import needs_of_families, role_objects
from support.commands import ROOT

PAGE = (ROOT / "SECURITY.md").read_text()
SECTIONS = {None: "In the whole cluster", "proxies": "In the proxies' namespace", "target": "In each target namespace"}
READING = {"get", "list", "watch"}


def granted(*families):
    """For each namespace, or None for the cluster, the verbs on each resource."""
    found = {namespace: {} for namespace in SECTIONS}
    for role in role_objects(needs_of_families(families), "name", ["target"], "proxies"):
        for rule in role.get("rules", ()):
            for resource in rule.get("resources") or rule["nonResourceURLs"]:
                verbs = found[role["metadata"].get("namespace")].setdefault(resource, set())
                verbs.update("read" if verb in READING else verb for verb in rule["verbs"])
    return found


def rows_under(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]


def quoted(cell):
    return re.findall("`(.+?)`", cell)


@pytest.fixture(scope="module")
def everything():
    return granted(*CAPABILITIES)


@pytest.mark.parametrize("namespace", SECTIONS)
def test_the_page_names_each_resource_with_its_verbs(everything, namespace):
    rows, verbs_on = rows_under(SECTIONS[namespace]), everything[namespace]
    assert {resource for row in rows for resource in quoted(row[0])} == verbs_on.keys()
    for resources, verbs, *_ in rows:
        printed = {verb for resource in quoted(resources) for verb in verbs_on[resource]}
        assert {phrase.split()[0] for phrase in re.split("[,;]", verbs)} == printed, resources


def test_the_page_says_what_each_family_amounts_to():
    assert {family for row in rows_under("How much you grant") for family in quoted(row[0])} == CAPABILITIES.keys()
