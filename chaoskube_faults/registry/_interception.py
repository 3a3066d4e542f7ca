"""Builds the part of the plan that all registry faults share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.mechanisms.nodes import containerd_nodes
from chaoskube_faults._faults.mechanisms.registry import RegistryProxy
from chaoskube_faults._inputs.images import full_repository
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import objects
from chaoskube_shared.registry_rules import RegistryRules


def intercept(
    ctx: Context,
    rules: RegistryRules,
    repositories: Sequence[str],
    node_selector: LabelSelector,
    what: str,
    **fields: Any,
) -> Plan:
    nodes = containerd_nodes(ctx, node_selector)
    patterns = [_pattern(rules.registry, repository) for repository in repositories]
    subject = ", ".join(f"{rules.registry}/{pattern}" for pattern in patterns) or rules.registry
    where = objects.name_of(nodes[0]) if len(nodes) == 1 else counted(len(nodes), "node")
    return Plan(
        mechanism=RegistryProxy(ctx.new_location(), ctx.settings, nodes, replace(rules, repositories=patterns)),
        summary=f"the registry {subject} {what} for image pulls on {where}",
        targets=[objects.title_of(node) for node in nodes],
        objections=list(guards.of_nodes(ctx, nodes)),
        **fields,
    )


def _pattern(registry: str, repository: str) -> str:
    """Return the pattern for a repository, which people may also paste as a whole image name."""
    name = repository.removeprefix(f"{registry}/").strip("/").partition("@")[0].partition(":")[0]
    return name if "*" in name else full_repository(registry, name)
