"""Facts are read from a workload's annotations, as people write them."""

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._kube.model import Facts, workload_of
from chaoskube_faults._kube.model.facts import misspelt
from chaoskube_faults._kube.model.validation import validated
from support.fleets import workload


def stating(name, value):
    item = workload()
    item["metadata"]["annotations"] = {f"chaoskube-faults/{name}": value}
    return item


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("starts-in", "1m30s", 90),
        ("serves-after-sigterm", "0", 0),
        ("longest-request", " 300ms ", 0.3),
        ("finishes-requests", "False", False),
        ("request", "post /cart?id=1", ("POST", "/cart?id=1")),
        ("request", "/", ("GET", "/")),
        ("at-least", "2", 2),
        ("needs", "service/redis, bank/svc/till", (("shop", "Service", "redis"), ("bank", "Service", "till"))),
        ("needs", "none", ()),
        ("singleton", "true", True),
        ("measured-on", "nginx:1.27", (Image("docker.io", "library/nginx", "1.27", None),)),
    ],
)
def test_a_fact_is_read(name, text, value):
    assert workload_of(stating(name, text)).facts == Facts(**{name.replace("-", "_"): value})


@pytest.mark.parametrize(
    ("name", "text"),
    [("starts-in", "soon"), ("at-least", "0"), ("needs", "deployment/a"), ("singleton", "1"), ("request", "GET cart")],
)
def test_a_bad_value_is_refused_by_its_place(name, text):
    with pytest.raises(Refused, match=f"web.yaml:3: deployment/web: metadata.annotations: {name} cannot be '{text}'"):
        validated(stating(name, text), "web.yaml:3")


def test_a_misspelt_name_is_named():
    annotations = {"chaoskube-faults/start-in": "4s", "chaoskube-faults/opt-out": "true", "team": "a"}
    assert list(misspelt(annotations)) == [
        "the annotation chaoskube-faults/start-in is unknown, and has no effect: did you mean starts-in?"
    ]
