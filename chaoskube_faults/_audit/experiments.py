"""Writes the experiments of `--experiment-dir`: one for each finding that breaks."""

import json
from collections.abc import Sequence
from pathlib import Path

from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.saving import create_file, has_text

from .fixes import safe_name
from .predicting import Predicted


def add(folder: Path, broken: Sequence[Predicted]) -> list[str]:
    """Write the experiments that are not there yet, and return what the user should know."""
    notes = []
    for workload, finding, _ in broken:
        path = folder / f"{safe_name(workload.ns, workload.kind, workload.name, finding['incident'])}.json"
        try:
            experiment = AUDITED[finding["incident"]].experiment(draft := Draft(workload, as_audited=True))
        except (Refused, ValueError) as error:
            notes.append(f"No experiment was written for {finding['incident']}: {error}")
            continue
        experiment["description"] = " ".join([experiment["description"], *draft.notes])
        if experiment["configuration"].get("node") == "":
            notes.append(
                "Some of the written experiments move a pod off a node. Run those with --var node=NAME, naming a "
                "node that has a pod of the workload."
            )
        text = json.dumps(experiment, indent=2) + "\n"
        if not create_file(path, text) and not has_text(path, text):
            notes.append(
                f"{path} differs from what this audit would write, and was kept. To get the new one, delete it and "
                "audit again."
            )
    return list(dict.fromkeys(notes))
