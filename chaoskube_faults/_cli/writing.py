"""`rbac`, `init` and `report`."""

import gc
import json
from collections.abc import Sequence
from pathlib import Path

import yaml
from pydantic import BaseModel

from chaoskube_faults._families import INCIDENTS
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._incidents import templates
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._inputs.values import ImageName, Name, Namespace, validated
from chaoskube_faults._runs import EXIT_CODES
from chaoskube_faults._runs.checks import roles
from chaoskube_faults._runs.experiment import read_experiments
from chaoskube_faults._runs.reports import worst_of, write_reports
from chaoskube_faults._runs.verdicts.verdict import result_of

from .output.terminal import STYLES, errors, make_folder, say, show_log
from .running import parse_variables

_MAX_JOURNAL_BYTES = 64 << 20


class _Names(BaseModel):
    name: Name = "any"
    namespaces: Sequence[Namespace] = ()
    canary: ImageName | None = None


def rbac(
    families: Sequence[str],
    experiments: Sequence[str],
    variables: Sequence[str],
    namespaces: Sequence[str],
    proxy_namespace: str,
    name: str,
) -> None:
    show_log()
    validated(_Names, {"name": name, "namespaces": [*namespaces, proxy_namespace]}, "rbac")
    wanted = roles.needs_of_families(families) if families or not experiments else frozenset()
    for experiment in read_experiments(experiments, parse_variables(variables)) if experiments else ():
        wanted |= roles.needs_of_experiment(experiment)
    print(yaml.safe_dump_all(roles.role_objects(wanted, name, namespaces, proxy_namespace), sort_keys=False), end="")


def init(incident: str, workload: str, namespace: str, canary: str | None, output: Path | None) -> None:
    show_log()
    validated(_Names, {"namespaces": [namespace], "canary": canary}, "init")
    ctx = Context({}, {})
    ctx.namespace(namespace)
    draft = templates.draft_from_cluster(ctx, namespace, workload, canary)
    experiment, notes = templates.write(INCIDENTS[incident], draft)
    path = output or Path(f"{draft.subject.name}-{incident}.json")
    make_folder(path.parent)
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    try:
        with path.open("x") as file:
            file.write(
                yaml.safe_dump(experiment, sort_keys=False) if is_yaml else json.dumps(experiment, indent=2) + "\n"
            )
    except FileExistsError:
        raise Refused(f"{path} exists already: choose another name with --output.") from None
    say(f"Wrote {path}. Its strengths and limits are under `configuration`. Next: chaoskube-faults plan {path}")
    for note in notes:
        say(f"Note: {note}", "yellow", errors)


def report(journals: Sequence[Path], report_dir: Path) -> int:
    show_log()
    gc.disable()  # a journal has no cycles, and searching a large one for them takes a fifth of the command's time
    contents, results = [read_mapping(path, "journal", _MAX_JOURNAL_BYTES) for path in journals], []
    if any("findings" in content for content in contents):
        from .commands.audit import merge

        return merge(dict(zip(journals, contents, strict=True)), report_dir)
    for path in journals:
        try:
            results.append(result_of(contents.pop(0)))  # a large journal's memory is free for the reports
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Refused(f"{path} is not a journal of `chaos run`: it lacks or garbles {error}") from error
    make_folder(report_dir)
    write_reports(report_dir, results)
    for result in results:
        say(f"{result['verdict'].upper()}: {result['title']}", STYLES[result["verdict"]])
    say(f"Report: {report_dir / 'report.html'}")
    return EXIT_CODES[worst_of(results)]
