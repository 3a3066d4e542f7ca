"""Names the shapes that Chaos Toolkit passes around as plain mappings."""

from typing import Any

type Document = dict[str, Any]  # an experiment or a journal, or a part of one
type Values = dict[str, Any]  # a configuration, secrets, or an activity's arguments or output

PACKAGE = "chaoskube_faults"
