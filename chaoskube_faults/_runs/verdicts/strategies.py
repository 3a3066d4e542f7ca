"""Says what a hypothesis strategy left unchecked.

A journal does not name its strategy, which may come from a flag, the experiment or Chaos Toolkit's settings. So it is
read from when the hypothesis was checked.
"""

from chaoskube_faults._inputs.toolkit import Document

BEFORE_ONLY, AFTER_ONLY, DURING_ONLY, SKIP = "before-method-only", "after-method-only", "during-method-only", "skip"
_OTHER_WAYS = (
    "Set --hypothesis-strategy to `default` or `continuously`, or put a probe with a tolerance into the method, "
    "after the fault."
)
# These never look at a fault, whatever the method does.
BLIND = {
    BEFORE_ONLY: f"the strategy `{BEFORE_ONLY}` checks the hypothesis only before the method",
    SKIP: f"the strategy `{SKIP}` never checks the hypothesis",
}


def strategy_of(journal: Document) -> str | None:
    """Return a finished run's strategy. It is None with no hypothesis, or if that was checked before and later too."""
    if not (journal["experiment"].get("steady-state-hypothesis") or {}).get("probes"):
        return None
    states = journal["steady_states"]
    if states.get("before"):
        return None if states.get("during") or states.get("after") else BEFORE_ONLY
    return DURING_ONLY if states.get("during") else AFTER_ONLY if states.get("after") else SKIP


def why_unchecked(strategy: str | None) -> str | None:
    """Say how the strategy caused nothing to be checked during or after the fault, if it did."""
    if strategy in BLIND:
        return f"{BLIND[strategy]}. {_OTHER_WAYS}"
    if strategy == DURING_ONLY:
        return (
            f"the strategy `{DURING_ONLY}` stops with the method, and its last check came before the fault. "
            "Give the last step a pause that is longer than the hypothesis frequency, or use `continuously`."
        )
    return None
