"""Writes the facts that proofs measured, as a config file."""

import yaml

from chaoskube_faults._audit.findings import Finding, measured_facts

_HEADING = """\
# Facts that were measured on real images. Copy them into chaoskube-faults.yaml, or give this file as --config.
"""


def facts_of(findings: list[Finding]) -> str | None:
    """Return the text of facts.yaml, or None if nothing was measured."""
    workloads = measured_facts(findings)
    return _HEADING + yaml.safe_dump({"version": 1, "workloads": workloads}, sort_keys=False) if workloads else None
