"""The prediction for one workload of a few objects, and its fix."""

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict, with_changes
from chaoskube_faults._sources import Manifest


def fleet_of(items, **options):
    return Fleet([Manifest(item, "a test") for item in items], **options)


def predicted(fleet, incident, name="web"):
    return next(iter(predict(fleet, [one for one in fleet.workloads if one.name == name], [incident])), None)


def finding(items, incident="rollout", name="web", **options):
    found = predicted(fleet_of(items, **options), incident, name)
    return found and found.finding


def fixed(items, incident="rollout", name="web", **options):
    """The workload with its fix, which must mend it."""
    fleet = fleet_of(items, **options)
    mended = predicted(with_changes(fleet, predicted(fleet, incident, name).changes), incident, name)
    assert mended.finding["causes"] == []
    return mended.workload


def stating(items, **facts):
    """The objects, with facts on the first."""
    annotations = {f"chaoskube-faults/{name.replace('_', '-')}": value for name, value in facts.items()}
    return [items[0] | {"metadata": items[0]["metadata"] | {"annotations": annotations}}, *items[1:]]
