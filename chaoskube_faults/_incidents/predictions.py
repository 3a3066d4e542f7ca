"""The rules of each incident that the audit covers, by the incident's name."""

from .long_grace import rules as long_grace
from .node_drain import rules as node_drain
from .registry_outage import rules as registry_outage
from .rollout import rules as rollout
from .slow_registry import rules as slow_registry
from .slow_volume import rules as slow_volume
from .webhook_outage import rules as webhook_outage
from .zone_outage import rules as zone_outage

_RULES = (rollout, registry_outage, slow_registry, webhook_outage, slow_volume, node_drain, long_grace, zone_outage)
PREDICTIONS = {rules.PREDICTION.incident: rules.PREDICTION for rules in _RULES}
