"""Sends a service account's requests to a priority level that has no share of the API server, where they wait."""

from collections.abc import Sequence

from chaoskube_faults._faults.lifecycle.mechanism import ProxyLocation
from chaoskube_faults._faults.mechanisms.changes import ObjectChanges
from chaoskube_faults._kube import Json, kube
from chaoskube_faults._kube.permissions import to_get_url
from chaoskube_shared.flow_control import PRIORITY_LEVELS_DUMP, TRIAL_PATH, ApiStall
from chaoskube_shared.lines import Totals

TO_COUNT = to_get_url(PRIORITY_LEVELS_DUMP)
_BEFORE_ALL_BUT_EXEMPT = 2
# With `Reject`, a level without shares still serves one request at a time.
_NO_SHARE = {
    "nominalConcurrencyShares": 0,
    "borrowingLimitPercent": 0,
    "limitResponse": {"type": "Queue", "queuing": {"queues": 1, "handSize": 1, "queueLengthLimit": 200}},
}


class Queueing(ObjectChanges):
    def __init__(self, location: ProxyLocation, rules: ApiStall) -> None:
        super().__init__(location)
        self.addon, self.rules = "flow_control", rules
        self.grants |= TO_COUNT
        everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": True}
        schema = {
            "matchingPrecedence": _BEFORE_ALL_BUT_EXEMPT,
            "priorityLevelConfiguration": {"name": location.name},
            "rules": [
                _rule(rules.ns, rules.account, "*") | {"resourceRules": [everything]},
                _rule(location.namespace, location.name, TRIAL_PATH),
            ],
        }
        self.add(kube.PRIORITY_LEVELS, None, {"spec": {"type": "Limited", "limited": _NO_SHARE}})
        self.add(kube.FLOW_SCHEMAS, None, {"spec": schema})

    def count(self, totals: Sequence[Totals]) -> int:
        return sum(found.hits for found in totals)


def _rule(ns: str, account: str, path: str) -> Json:
    return {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": ns, "name": account}}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": [path]}],
    }
