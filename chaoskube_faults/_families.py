"""The families. A new one is added to `_NAMES`, and has a `FAMILY` in its `_family.py`."""

import importlib

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.family import Family

_NAMES = ("registry", "webhook", "storage", "termination", "traffic", "dns", "workload", "node", "control_plane")

FAMILIES: dict[str, Family] = {
    name: importlib.import_module(f"chaoskube_faults.{name}._family").FAMILY for name in _NAMES
}
CAPABILITIES = {found.name: found for family in FAMILIES.values() for found in family.capabilities}
MODULES = [*(module for family in FAMILIES.values() for module in family.modules), "actions"]
GUARDS = [*guards.COMMON, *(guard for family in FAMILIES.values() for guard in family.guards)]
ADVICE: dict[str, str] = {symptom: text for family in FAMILIES.values() for symptom, text in family.advice.items()}
