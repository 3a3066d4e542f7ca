"""Names the shapes that Chaos Toolkit passes around as plain mappings."""

from typing import Any

type Document = dict[str, Any]  # an experiment or a journal, or a part of one
type Values = dict[str, Any]  # a configuration, secrets, or an activity's arguments or output

PACKAGE = "chaoskube_faults"


def activity(name: str, path: str, /, **arguments: object) -> Document:
    """Return one of our activities as an experiment holds it. `path` is such as `workload.probes.pods_ready`."""
    module, _, func = path.rpartition(".")
    provider = {"type": "python", "module": f"{PACKAGE}.{module}", "func": func, "arguments": arguments}
    return {"type": "probe" if module.endswith("probes") else "action", "name": name, "provider": provider}
