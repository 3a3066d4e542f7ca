"""Decides which workloads need a replay, and which of them share a sandbox.

Those with a result from an earlier run need none, and of several equal workloads only one does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._sandbox.processes.parallel import share_of_the_machine

from . import batches
from .cache import ProofCache
from .likeness import likeness_of, passed_on
from .outcomes import Proved
from .placing import Pool
from .progress import Task
from .running import Job
from .scope import scope_of


@dataclass(eq=False)
class Case:
    """One group of neighbours under one incident. They act on each other, so their results stand or fall together."""

    incident: str
    pool: Pool
    judged: list[Workload]
    key: str | None = None  # in the cache
    likeness: str | None = None
    equals: list["Case"] = field(default_factory=list)  # those that its replay also stands for


def identify(case: Case, fleet: Fleet, needs: TwinNeeds, cache: ProofCache, written_as: Mapping[str, str]) -> None:
    scope = scope_of(fleet, case.pool, needs)
    judged = [f"{one.key} {written_as.get(one.key, '')}" for one in case.judged]
    case.key = cache.key_for(case.incident, judged, scope)
    case.likeness = likeness_of(case.pool, scope, needs)


def from_earlier_runs(cases: Sequence[Case], cache: ProofCache) -> Iterator[tuple[Case, dict[str, Proved]]]:
    for case in cases:
        if case.key and (proofs := cache.get(case.key)):
            for proved in proofs.values():
                proved.evidence["reused"] = True
            yield case, proofs


def one_of_each(cases: Sequence[Case]) -> list[Case]:
    """Return the cases to replay. Each of the others is among the `equals` of one of them."""
    chosen: dict[object, Case] = {}
    for case in cases:
        first = chosen.setdefault((case.incident, case.likeness) if case.likeness else case, case)
        if first is not case:
            first.equals.append(case)
    return list(chosen.values())


def jobs_for(cases: Sequence[Case], doing: str, *, is_alone: bool) -> dict[Job, list[Case]]:
    jobs = {}
    for incident in AUDITED:
        own = {case.pool.group[0]: case for case in cases if case.incident == incident}
        by_size = sorted(own.values(), key=lambda case: case.pool.size)  # few sandboxes need many nodes this way
        for groups in batches.batches_of([case.pool.group for case in by_size]):
            together = [own[group[0]] for group in groups]
            batch, pools = [one for case in together for one in case.judged], [case.pool for case in together]
            pods = sum(one.replicas for group in groups for one in group)
            share = 1 if is_alone else share_of_the_machine(pods, max(pool.size for pool in pools))
            jobs[Job(incident, batch, pools, Task(doing, incident, len(batch), pods, share))] = together
    return jobs


def read_results(job: Job, cases: Sequence[Case]) -> tuple[dict[Case, dict[str, Proved]], list[Case]]:
    """Return the results that stand, and the cases that still need a replay because this one was inconclusive."""
    results, again = {}, []
    for case in cases:
        own = {one.key: job.proofs[one.key] for one in case.judged if one.key in job.proofs}
        if job.had_company and any(proved.was_cut_short for proved in own.values()):
            again.append(replace(case, equals=[]))  # the other sandboxes may have slowed it
        else:
            results[case] = own
        replayed = case.judged[0]  # a case that has equals has no other workload
        if not (proved := own.get(replayed.key)) or proved.verdict == "inconclusive":
            again += case.equals
        else:
            results |= {one: {one.judged[0].key: passed_on(proved, replayed, one.judged[0])} for one in case.equals}
    return results, again
