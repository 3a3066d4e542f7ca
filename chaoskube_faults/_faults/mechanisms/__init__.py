"""Holds the three ways to put a fault in force: the registry proxy, the admission proxy, and changes to API objects."""

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.permissions import needs

TO_GRANT = needs("target", "create get delete", kube.ROLES, kube.ROLE_BINDINGS)  # a role for a proxy, in the target
