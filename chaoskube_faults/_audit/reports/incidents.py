"""Names incidents in plain words, for sentences. Tables and options use their ids."""

from collections.abc import Iterable

_IN_WORDS = {
    "rollout": "a rollout",
    "registry-outage": "a registry outage",
    "slow-registry": "slow image pulls",
    "webhook-outage": "an admission webhook outage",
    "slow-volume": "slow volume attachment",
    "node-drain": "a node drain",
    "long-grace": "a long termination grace period",
    "zone-outage": "a zone outage",
}


def during(incidents: Iterable[str]) -> str:
    """Return a phrase such as `during a rollout or a node drain`."""
    *others, last = (_IN_WORDS.get(name, name) for name in incidents)
    return f"during {', '.join(others)} or {last}" if others else f"during {last}"
