"""The one typed model of Kubernetes objects, for probes, triggers, `init`, predictions and proofs.

Each class is a read-only view of an object's JSON that applies Kubernetes' defaults. An `Application` links the objects
to each other. Only the adapters in `kinds` know how the kinds of workload differ. Objects that no API server has seen
pass through `validation` first. All of it is pure.
"""

from .application import Application, is_modelled, workload_of
from .autoscalers import Autoscaler
from .base import Identity, KubeObject, identity_of
from .budgets import Budget
from .claims import Claim
from .facts import Facts
from .pods import Container, Pod
from .services import Service
from .updates import Strategy, Update
from .webhooks import Webhook, WebhookConfiguration
from .workload import KINDS, Workload, kind_named, kind_of, with_their_callers

__all__ = [
    "KINDS",
    "Application",
    "Autoscaler",
    "Budget",
    "Claim",
    "Container",
    "Facts",
    "Identity",
    "KubeObject",
    "Pod",
    "Service",
    "Strategy",
    "Update",
    "Webhook",
    "WebhookConfiguration",
    "Workload",
    "identity_of",
    "is_modelled",
    "kind_named",
    "kind_of",
    "with_their_callers",
    "workload_of",
]
