"""Describes what an experiment would do, as JSON and for the terminal."""

from typing import TypedDict

from chaoskube_faults._cli.output.terminal import say
from chaoskube_faults._faults.activities.activity import Work
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.proxy_pods import proxy_objects
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._kube import units
from chaoskube_faults._runs.checks.experiment_warnings import warnings_about
from chaoskube_faults._runs.checks.preflight import Checked, check_steps, forewarnings
from chaoskube_faults._runs.experiment import Experiment

_SHOWN = 12


class _PlannedStep(TypedDict):
    section: str
    name: str
    facts: dict[str, list[str]]


class _Planned(TypedDict):
    title: str
    cluster: str
    blocked: bool
    warnings: list[str]
    steps: list[_PlannedStep]


def show_plan(found: _Planned) -> None:
    say(f"{found['title']}\nCluster: {found['cluster']}", "bold")
    for step in found["steps"]:
        say(f"\n{step['section'].capitalize()}: {step['name']}")
        for label, lines in step["facts"].items():
            more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
            for line in [*lines[:_SHOWN], *more]:
                say(f"  {label:<9}{line}", "red" if label == "blocked" else "")
    for warning in found["warnings"]:
        say(f"\n{warning}", "yellow")
    if found["blocked"]:
        say('The experiment would be refused. The lines marked "blocked" say why.', "bold")
    else:
        say(
            "Nothing else stands in the way of running the experiment, but see the warnings above."
            if found["warnings"]
            else "Nothing stands in the way of running the experiment.",
            "bold",
        )


def describe_plan(experiment: Experiment) -> _Planned:
    steps, configuration = experiment.steps(), experiment.configuration()
    Run().adopt(configuration, [experiment.path.parent])
    ctx = Context(configuration, next((step.secrets for step in steps if step.definition), {}))
    checked = check_steps(steps, configuration)
    shown = [c for c in checked if c.step.activity.get("type") == "action" or c.obstacles or c.prepared]
    warnings = [*warnings_about(experiment.content, steps), *forewarnings(steps, configuration)]
    warnings += [warning for found in checked for warning in found.warnings]
    described: _Planned = OUTPUT(
        {
            "title": experiment.content["title"],
            "cluster": f"{ctx.api}, Kubernetes {ctx.api.version}",
            "blocked": any(found.obstacles for found in checked),
            "warnings": list(dict.fromkeys(warnings)),
            "steps": [{"section": c.step.section, "name": c.step.name, "facts": _facts(ctx, c)} for c in shown],
        }
    )
    return described


def _facts(ctx: Context, checked: Checked) -> dict[str, list[str]]:
    facts = {"blocked": [line for text in checked.obstacles for line in text.splitlines()]}
    if not checked.step.definition:
        return {"note": ["This action is not part of chaoskube-faults, so what it would do is not known here."]}
    if not (prepared := checked.prepared):
        return facts | {
            "note": [
                "This step is checked only during the run, since an earlier action may create what is missing now: "
                f"{checked.later}"
            ]
            if checked.later
            else []
        }
    does = prepared.summary
    if isinstance(prepared, Plan):
        does += f", for at most {units.format_seconds(prepared.duration)}"
    if not isinstance(prepared, Work):
        mechanism = prepared.mechanism
        record_role = {"metadata": {"name": mechanism.location.name, "uid": ""}}
        made = proxy_objects.all_objects(record_role, mechanism.proxy_spec(ctx.settings), {})
        kinds = ", ".join(dict.fromkeys(resource.kind for resource, _ in made))
        creates = [
            *mechanism.creates,
            f"to run the pod that does this, in the namespace {mechanism.location.namespace}: ClusterRole, {kinds}",
        ]
    else:
        creates = prepared.creates
    return {"does": [does], "selects": prepared.targets, "creates": creates, "note": prepared.notes} | facts
