"""Finds, in an experiment alone, what would keep its run from showing anything. `plan` prints it."""

from collections.abc import Iterator
from difflib import get_close_matches

from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._runs.steps import ExperimentStep
from chaoskube_faults._runs.verdicts.strategies import BLIND

_KEYS = {
    "the experiment": "$schema title description tags version configuration secrets controls contributions extensions "
    "runtime dry steady-state-hypothesis method rollbacks",
    "the hypothesis": "title probes controls",
    "activity": "type name provider tolerance background pauses controls ref dry secrets configuration description",
    "provider": "type module func arguments secrets path url method headers timeout max_retries verify_tls",
    "pauses": "before after",
}


def warnings_about(experiment: Document, steps: list[ExperimentStep]) -> Iterator[str]:
    yield from _unknown_keys(experiment, "the experiment", "the experiment")
    yield from _unknown_keys(experiment.get("steady-state-hypothesis") or {}, "the hypothesis", "the hypothesis")
    for step in steps:
        yield from _unknown_keys(step.activity, "activity", f'"{step.name}"')
        for part in ("provider", "pauses"):
            yield from _unknown_keys(step.activity.get(part) or {}, part, f'the {part} of "{step.name}"')
    if not any(step.section == "method" and "tolerance" in step.activity for step in steps):
        strategy = experiment.get("runtime", {}).get("hypothesis", {}).get("strategy")
        if not any(step.section == "hypothesis" for step in steps):
            yield (
                "The experiment has no steady-state hypothesis, and no probe with a tolerance, so nothing would be "
                "checked and the run would be inconclusive. Add a hypothesis with a probe."
            )
        elif strategy in BLIND:
            yield (
                "Nothing would be checked after the fault, so the run would be inconclusive: no probe in the method "
                f"has a tolerance, and {BLIND[strategy]}. Use the strategy `default`, or give such a probe a "
                "tolerance."
            )
    if not any(step.section == "method" and step.activity.get("type") == "action" for step in steps):
        yield (
            "The experiment's method has no action, so nothing would be tested and the run would be inconclusive. "
            "Add a fault to it."
        )


def _unknown_keys(part: Document, kind: str, where: str) -> Iterator[str]:
    """Warn of misspelt keys, which Chaos Toolkit ignores. One that is like no known key may be the user's own."""
    known = _KEYS[kind].split()
    for key in sorted(map(str, part.keys() - set(known))):
        if close := get_close_matches(key.lower(), known, n=1, cutoff=0.7):
            yield f"Chaos Toolkit ignores the unknown key `{key}` in {where}: did you mean `{close[0]}`?"
