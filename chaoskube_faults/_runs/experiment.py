"""Reads and checks one experiment, and runs it through Chaos Toolkit's own runner."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from chaoslib.activity import ensure_activity_is_valid
from chaoslib.configuration import load_configuration
from chaoslib.exceptions import ChaosException
from chaoslib.experiment import ensure_experiment_is_valid, run_experiment
from chaoslib.run import Runner, initialize_run_journal
from chaoslib.secret import load_secrets
from chaoslib.types import Schedule, Strategy

from chaoskube_faults._faults.activities.manifests import load_manifests
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import read_mapping
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.settings import PREFIX
from chaoskube_faults._inputs.toolkit import Document, Values

from . import CONTROL, RESULT_KEY
from .steps import ExperimentStep, control_of, read_steps, with_references_resolved
from .verdicts.judging import judge

_SHAPES = {"configuration": dict, "secrets": dict, "runtime": dict, "controls": list, "method": list}


class _RunnerInThread(Runner):  # type: ignore[misc]
    """This runner installs no signal handlers. Chaos Toolkit's own does, which only the main thread may."""

    def run(self, experiment: Document, settings: Values) -> Document:
        self.configure(experiment, settings, None)
        state = self.config, self.secrets, self.settings, self.event_registry
        journal: Document = self._run(self.strategy, self.schedule, experiment, None, *state)
        return journal


@dataclass(frozen=True)
class Experiment:
    path: Path
    content: Document

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_mapping(path, "experiment")
        for key, kind in _SHAPES.items():
            if not isinstance(content.get(key, kind()), kind):
                raise Refused(
                    f"In the experiment file {path}, `{key}` must be {'a list' if kind is list else 'a mapping'}."
                )
        for key in ("hypothesis", "rollbacks"):
            if not isinstance(content.get("runtime", {}).get(key) or {}, dict):
                raise Refused(f"In the experiment file {path}, `runtime.{key}` must be a mapping.")
        return cls(path, content)

    @property
    def declared(self) -> Values:
        return dict(self.content.get("configuration", {}))

    def with_variables(self, variables: Mapping[str, Any]) -> Self:
        """Return a copy with the declared variables and our settings set. Text becomes a number where it has one."""
        configuration = self.declared
        for key, value in variables.items():
            if key in configuration or key.startswith(PREFIX):
                is_number = type(configuration.get(key)) is int and str(value).strip().isdecimal()
                configuration[key] = int(value) if is_number else value
        return replace(self, content=self.content | {"configuration": configuration})

    def with_secrets(self, groups: Values) -> Self:
        """Return a copy in which each group replaces a whole group of secrets that it declares, as with `chaos run`."""
        if not (declared := self.content.get("secrets")):
            return self
        secrets = {name: groups.get(name) or group for name, group in declared.items()}
        return replace(self, content=self.content | {"secrets": secrets})

    def with_runtime(self, part: str, **chosen: object) -> Self:
        """Return a copy with these options for `hypothesis` or `rollbacks`. What is None stays as it is."""
        if not (given := {key: value for key, value in chosen.items() if value is not None}):
            return self
        runtime = self.content.get("runtime", {})
        return replace(self, content=self.content | {"runtime": runtime | {part: (runtime.get(part) or {}) | given}})

    def configuration(self) -> Values:
        return dict(load_configuration(self.declared))

    def steps(self) -> list[ExperimentStep]:
        """Return the steps with all their arguments, or refuse if a probe provides one only during a run."""
        if names := self._probed_values():
            raise Refused(
                f"{self.path.name} gets its configuration value {names[0]} from a probe, and this command runs no "
                f"probes. For this command, give it with --var {names[0]}=VALUE."
            )
        return self.check()

    def _probed_values(self) -> list[str]:
        return [key for key, value in self.declared.items() if isinstance(value, dict) and value.get("type") == "probe"]

    def check(self) -> list[ExperimentStep]:
        """Check all that can be checked without a cluster, and return the steps."""
        try:
            configuration = self.configuration()
            secrets = load_secrets(self.content.get("secrets", {}), configuration)
            OUTPUT.learn(secrets, self.content, configuration)
            # A value that a probe provides is known only once the run begins, and the control checks it then.
            steps = [] if self._probed_values() else read_steps(self.content, configuration, secrets)
            ensure_experiment_is_valid(copy.deepcopy(self.content))
            for step in steps:
                if step.section == "abort":
                    ensure_activity_is_valid(step.activity)
                if step.definition and "manifests" in step.arguments:
                    load_manifests(step.arguments["manifests"], [self.path.parent], configuration)
            self._strategy()
        except (Refused, ChaosException) as error:
            lines = OUTPUT.text(str(error)).splitlines()
            raise Refused("\n".join(f"{self.path.name}: {line}" for line in lines)) from None
        except (AttributeError, TypeError, KeyError, ValueError) as error:
            raise Refused(
                f"{self.path.name} is not a valid Chaos Toolkit experiment, because a field is missing or has the "
                f"wrong type: {error}"
            ) from error
        return steps

    def run(self, run: Run) -> Document:
        """Run the experiment, and return the journal with our result in it. Any thread may call this."""
        content = copy.deepcopy(self.content)
        control = control_of(content) or {"name": "chaoskube", "provider": {"type": "python", "module": CONTROL}}
        others = [found for found in content.get("controls", ()) if found is not control]
        content["controls"] = [{"name": control["name"], "provider": control["provider"]}, *others]
        # Chaos Toolkit's default skips the rollbacks of an interrupted run, which is when they are needed most.
        rollbacks = content.get("runtime", {}).get("rollbacks") or {"strategy": "always"}
        run.adopt(content.setdefault("configuration", {}), [self.path.absolute().parent])
        settings = {"runtime": {"rollbacks": rollbacks}}
        if threading.current_thread() is threading.main_thread():
            journal: Document = run_experiment(content, settings, None, *self._strategy())
        else:
            journal = _RunnerInThread(*self._strategy()).run(with_references_resolved(content), settings)
        return (
            journal
            if RESULT_KEY in journal
            else self.unfinished(
                "the Chaos Toolkit control chaoskube_faults.control failed before it could write a result"
            )
        )

    def unfinished(self, because: str | None = None, **facts: Any) -> Document:
        """Build a journal for a run that has none of its own."""
        journal: Document = initialize_run_journal(self.content) | {"status": "aborted"}
        journal[RESULT_KEY] = judge(journal, faults=[], stopped=because, **facts)
        OUTPUT.learn(self.content.get("secrets", {}), self.content)
        redacted: Document = OUTPUT(journal)
        return redacted

    def _strategy(self) -> tuple[Strategy, Schedule]:
        hypothesis = self.content.get("runtime", {}).get("hypothesis", {})
        if not 0 <= (frequency := hypothesis.get("frequency", 1.0)) < threading.TIMEOUT_MAX:
            raise Refused(
                f"{frequency} is not a valid frequency for the steady-state hypothesis. Give the seconds between two "
                "checks, 0 or more, with --hypothesis-frequency or in runtime.hypothesis.frequency."
            )
        schedule = Schedule(frequency, hypothesis.get("fail_fast", False))
        return Strategy.from_string(hypothesis.get("strategy", "default")), schedule
