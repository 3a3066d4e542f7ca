"""Runs the audit on the real programs as a user would, and sets its verdicts against the truth.

BENCH_PROGRAMS="nginx gunicorn" chooses some. The reports stay in reports/programs/.
"""

import json
import os
import shutil
import subprocess
import sys

from chaoskube_faults._sources.programs import find_program
from support.commands import ROOT, start

from .. import Row
from .catalogue import DRAIN, PROGRAMS, ROLLOUT, manifests
from .images import archive
from .truth import breaks, truth_of

REPORTS = ROOT / "reports/programs"
_AS_PREDICTED = {"held": "holds", "deviated": "breaks"}


def chosen_programs():
    names = os.environ.get("BENCH_PROGRAMS", "").split()
    if unknown := set(names) - {program.name for program in PROGRAMS}:
        sys.exit(f"No program is called {', '.join(unknown)}. There are: {', '.join(one.name for one in PROGRAMS)}")
    return [program for program in PROGRAMS if program.name in names or not names]


def by_incident(programs):
    groups = {incident: [one for one in programs if one.incident == incident] for incident in (ROLLOUT, DRAIN)}
    return {incident: group for incident, group in groups.items() if group}


def prove(programs, folder, *, with_fixes=False):
    """Returns the findings of a proof on the real images, with each program under its own incident."""
    findings = []
    for incident, group in by_incident(programs).items():
        shutil.rmtree(own := folder / incident, ignore_errors=True)
        own.mkdir(parents=True)
        (own / "programs.yaml").write_text(manifests(group))
        fixes = ["--fix-dir", own / "fixes"] if with_fixes else []
        findings += _audit(own, "proof", "--prove", "--no-reuse", "--load", archive(), *fixes)
    return findings


def _audit(folder, name, *options):
    arguments = [folder / "programs.yaml", "--incident", folder.name, "--report-dir", folder / name, *options]
    assert start("audit", *arguments, stdout=sys.stderr).wait() in (0, 1, 3)
    return json.loads((folder / name / "audit.json").read_text())["findings"]


def _bearing_on(program, findings):
    """Returns the findings on the workload that callers ask, and those that name it as affected."""
    own = [found for found in findings if found["namespace"] == program.name]
    return [found for found in own if any(n.endswith("/web") for n in [found["workload"], *found.get("affects", ())])]


def verdicts(programs, findings, field):
    """Returns `holds`, `breaks` or `inconclusive` for each program, by its findings' `predicted` or `proved`."""
    found = {}
    for program in programs:
        words = {_AS_PREDICTED.get(finding[field], finding[field]) for finding in _bearing_on(program, findings)}
        found[program.name] = "breaks" if "breaks" in words else "holds" if words == {"holds"} else "inconclusive"
    return found


def mistakes(said, truth):
    """Returns the names of the programs with a false `holds`, with a false `breaks`, and with no verdict."""
    return (
        [name for name, word in said.items() if word == "holds" and breaks(truth[name])],
        [name for name, word in said.items() if word == "breaks" and not breaks(truth[name])],
        [name for name, word in said.items() if word == "inconclusive"],
    )


def counted(names, total):
    return f"{len(names)} of {total}" + (f": {', '.join(names)}" if names else "")


def _predictions(programs, truth):
    folders = [REPORTS / incident for incident in by_incident(programs)]
    if not all((folder / "proof/facts.yaml").exists() for folder in folders):
        print("The proof wrote no facts.yaml, so predictions with its facts are not measured.", file=sys.stderr)
        return

    def wrong(findings):
        return [name for names in mistakes(verdicts(programs, findings, "predicted"), truth) for name in names]

    without = wrong([found for folder in folders for found in _audit(folder, "without-facts")])
    informed = wrong([f for one in folders for f in _audit(one, "with-facts", "--config", one / "proof/facts.yaml")])
    what, baseline = "Wrong predictions with the measured facts", f"with no facts: {len(without)}"
    yield Row(what, baseline, counted(informed, len(programs)), "10%", len(informed) <= len(programs) / 10)


def _fixes(programs, findings, truth):
    def is_said_to_be_mended(program):
        broken = [found for found in _bearing_on(program, findings) if found["proved"] == "deviated"]
        return broken and all(found["fix"] and found["fix"]["verified"] for found in broken)

    verified, mended = [one for one in programs if is_said_to_be_mended(one)], {}
    for incident, group in by_incident(verified).items():
        if incident == DRAIN:  # the pods that a drain stops lose requests too, and that fix is the rollout's
            _audit(REPORTS / DRAIN, "rollout", "--incident", ROLLOUT, "--fix-dir", REPORTS / DRAIN / "fixes")
        (REPORTS / incident / "kustomization.yaml").write_text("resources: [programs.yaml]\ncomponents: [fixes]\n")
        mended |= truth_of(group, subprocess.check_output([find_program("kustomize"), "build", REPORTS / incident]))
    failing = [name for name, result in mended.items() if breaks(result)]
    baseline = f"{sum(map(breaks, truth.values()))} programs break"
    what = "Verified fixes that do not mend the real program"
    yield Row(what, baseline, counted(failing, len(verified)), "none", bool(verified) and not failing)


def measure():
    truth = truth_of(programs := chosen_programs())
    findings, total = prove(programs, REPORTS, with_fixes=True), len(programs)
    false_holds, false_breaks, inconclusive = mistakes(verdicts(programs, findings, "proved"), truth)
    weak = sum(map(breaks, truth.values()))
    yield Row("False `holds` on real images", f"{weak} break", counted(false_holds, total), "none", not false_holds)
    sound = f"{total - weak} are sound"
    yield Row("False `breaks` on real images", sound, counted(false_breaks, total), "1", len(false_breaks) <= 1)
    yield Row("Inconclusive on real images", "", counted(inconclusive, total), "10%", len(inconclusive) <= total / 10)
    yield from _predictions(programs, truth)
    yield from _fixes(programs, findings, truth)
