"""Splits an audit into shards for several CI jobs."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from chaoskube_faults._inputs import Refused

from .findings import Audit, environment_of, workload_of
from .predicting import Predicted


class Shard(NamedTuple):
    part: int
    parts: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise Refused(f"--shard {text}: give this job's number and the number of jobs, such as 1/3, 2/3 or 3/3.")
        return cls(int(match[1]), int(match[2]))

    def workloads_among(self, predicted: Sequence[Predicted]) -> set[tuple[str, str]]:
        """Return this shard's workloads. Only those with a finding are shared out, so no shard is empty by chance."""
        workloads = list(dict.fromkeys(workload_of(found.finding) for found in predicted))
        return set(workloads[(self.part - 1) * len(workloads) // self.parts : self.part * len(workloads) // self.parts])


def findings_on(workloads: set[tuple[str, str]], predicted: Sequence[Predicted]) -> list[Predicted]:
    return [found for found in predicted if workload_of(found.finding) in workloads]


def checksum_of(predicted: Sequence[Predicted]) -> str:
    """Return a value that is the same for all shards of one audit, and as a rule differs for other manifests.

    Names are left out, since a chart may give a Job a new one each time it is rendered.
    """
    predictions = sorted(
        (environment_of(finding), workload.ns, workload.kind, finding["incident"], finding["predicted"])
        for workload, finding, _ in predicted
    )
    return hashlib.sha256(json.dumps(predictions).encode()).hexdigest()[:16]


def missing_from(audits: Sequence[Audit]) -> list[str]:
    """Return the shards that these audits lack, each written as for `--shard`."""
    given = {(audit.get("shard_of"), *audit["shard"]) for audit in audits}
    needed = {(whole, part, parts) for whole, _, parts in given for part in range(1, parts + 1)}
    return [f"{part}/{parts}" for part, parts in sorted({(part, parts) for _, part, parts in needed - given})]
