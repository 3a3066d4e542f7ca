from chaoskube_faults._faults.activities.family import Family
from chaoskube_faults._kube.symptoms import Symptom

from ._advice import advise
from .probes import requests_succeed

FAMILY = Family(
    "traffic",
    advise=advise,
    advice={
        Symptom.LOST_REQUESTS: "Keep a pod serving for a few seconds after it is told to stop, with a preStop pause, "
        "and give it a readiness probe. If it answered with errors, look at what it depends on."
    },
    for_every_role=[requests_succeed],
)
