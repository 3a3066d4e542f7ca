"""Finds the experiment files that a command names, and reads them with its variables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.documents import documents_in, read_documents
from chaoskube_faults._inputs.folders import EXPERIMENTS
from chaoskube_faults._inputs.settings import PREFIX
from chaoskube_faults._inputs.var_files import VarFiles

from .experiment import Experiment


def shipped_experiments() -> dict[str, Path]:
    return {file.stem: file for file in documents_in(EXPERIMENTS)}


def find_experiments(sources: Sequence[str]) -> list[Path]:
    """Return the experiment files. Each source is a file, a folder of them, or the name of a shipped one."""

    def files(source: str) -> Iterator[Path]:
        if Path(source).is_dir():
            yield from (file for file in documents_in(Path(source)) if not _is_another_kind(file))
        elif Path(source).exists():
            yield Path(source)
        elif source in shipped_experiments():
            yield shipped_experiments()[source]
        else:
            raise Refused(
                f"{source} is not a file, a folder or the name of a built-in experiment (see `chaoskube-faults "
                f"list`){suggestion(source, shipped_experiments())}"
            )

    if not (found := [file for source in sources for file in files(source)]):
        raise Refused(
            f"There is no experiment file in {', '.join(sources)}. Give a Chaos Toolkit experiment in JSON or YAML, "
            "or a folder that holds some."
        )
    return found


def _is_another_kind(file: Path) -> bool:
    """Return whether a file is a manifest, journal, result or our schema, which often sit beside experiments."""
    with suppress(Refused):
        documents = read_documents(file)
        return bool(documents) and all(
            isinstance(d, dict) and d.keys() & {"apiVersion", "steady_states", "exit_code", "definitions"}
            for d in documents
        )
    return False


def read_experiments(
    sources: Sequence[str], variables: Mapping[str, Any], files: VarFiles | None = None
) -> list[Experiment]:
    """Read the experiments, and set their variables. `variables` win over `files`."""
    experiments, files = [Experiment.read(path) for path in find_experiments(sources)], files or VarFiles()
    declared = {key for experiment in experiments for key in experiment.declared}
    for key in variables:
        if key not in declared and not key.startswith(PREFIX):
            raise Refused(
                f"--var {key} sets a variable that is not in the `configuration` of any given "
                f"experiment{suggestion(key, declared)}"
            )
    values = files.configuration | dict(variables)
    return [experiment.with_variables(values).with_secrets(files.secrets) for experiment in experiments]


def unused_values(experiments: Sequence[Experiment], files: VarFiles) -> Iterator[str]:
    """Warn of values that no experiment uses. That is no error, since one file often serves many experiments."""
    for section, given in {"configuration": files.configuration, "secrets": files.secrets}.items():
        declared = {key for experiment in experiments for key in experiment.content.get(section, ())}
        for key in sorted(given.keys() - declared):
            if section == "secrets" or not key.startswith(PREFIX):
                yield (
                    f"The --var-file value {section}.{key} is ignored, since no experiment has "
                    f"it{suggestion(key, declared)}"
                )
