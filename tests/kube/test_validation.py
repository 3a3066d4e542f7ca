"""Whatever a field holds, the audit judges the object or names the field. It never ends in a traceback."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.model.validation import validated
from chaoskube_faults._sources import Manifest, Reading
from support import fleets

WRONG = [None, "", "text", -1, 0, 1.5, True, [], ["text"], [{}], {}, {"key": {}}, {"key": "text"}]


def paths_in(value, path=()):
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in entries:
        yield (*path, key)
        yield from paths_in(inner, (*path, key))


def application(seed):
    others = [fleets.rollout("canary", strategy={"canary": {"steps": [{"pause": {}}]}}), fleets.service("canary")]
    others += [fleets.bare_pod("lone"), fleets.scaled_object(f"app-{seed}", minReplicaCount=1)]
    return copy.deepcopy([*fleets.random_workload(seed), *fleets.WEBHOOKS[:2], *others])


def audit_with(items, index, path, value):
    holder = items[index]
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    fleet = Fleet.of(Reading([Manifest(validated(item, "a.yaml"), "a.yaml") for item in items]))
    for found in predict(fleet, fleet.workloads, AUDITED):
        if all(container.image for container in found.workload.pod.all_containers):
            AUDITED[found.finding["incident"]].experiment(Draft(found.workload, as_audited=True))


def fields_of(item):
    """The reader checks an object's kind and name before this."""
    return [path for path in paths_in(item) if path[0] in ("spec", "webhooks") or path[1:2] == ("labels",)]


@settings(max_examples=150)
@given(st.integers(0, 300), st.data())
def test_any_value_in_any_field_is_judged_or_refused(seed, data):
    items = application(seed)
    index = data.draw(st.integers(0, len(items) - 1))
    path, value = data.draw(st.sampled_from(fields_of(items[index]))), data.draw(st.sampled_from(WRONG))
    try:
        audit_with(items, index, path, value)
    except Refused as error:
        message = str(error)
    else:
        message = ""
    assert "Error(" not in message


@pytest.mark.parametrize(
    ("item", "change", "message"),
    [
        (
            fleets.service(),
            {"selector": {"matchLabels": {"app": "web"}}},
            "service/web is not valid: .* directly under spec.selector",
        ),
        (fleets.budget(), {"selector": {"app": "web"}}, "spec.selector.app is not .* go under matchLabels"),
        (fleets.workload(), {"selector": None}, "deployment/web is not valid: spec.selector is missing"),
        (fleets.workload(), {"replicas": "2"}, "spec.replicas must be a whole number, without quotes"),
        (fleets.autoscaler(), {"scaleTargetRef": {}}, "spec.scaleTargetRef.name is missing"),
        (fleets.workload(), {"replicas": True}, "spec.replicas must be a whole number"),
        (fleets.workload(), {"replicas": -1}, "spec.replicas must be 0 or more"),
        (fleets.workload(), {"strategy": {"type": "Rolling"}}, "type must be RollingUpdate, Recreate or OnDelete"),
        (fleets.service(), {"selector": {"version": 2}}, "spec.selector.version must be text. Put it in quotes"),
        (fleets.service(), {"ports": [{"port": 80}, {"port": 81, "targetPort": 1.5}]}, "ports.1.targetPort must be a"),
    ],
)
def test_a_bad_field_is_named_with_its_file_object_and_path(item, change, message):
    with pytest.raises(Refused, match=f"^a.yaml:3: .*{message}"):
        validated(item | {"spec": item["spec"] | change}, "a.yaml:3")
