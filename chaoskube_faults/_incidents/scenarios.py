"""The scenarios, by name. `init` takes those that an experiment can do, and `audit` those that it can replay."""

from .api_outage.scenario import API_OUTAGE
from .dependency_outage.scenario import DEPENDENCY_OUTAGE
from .dns_outage.scenario import DNS_OUTAGE
from .grace_overflow.scenario import GRACE_CAPPED, GRACE_OVERFLOW
from .long_grace.scenario import LONG_GRACE
from .node_drain.scenario import NODE_DRAIN
from .registry_outage.scenario import PRIVATE_IMAGE, RATE_LIMIT, REGISTRY_OUTAGE
from .rollout.scenario import ROLLOUT
from .slow_registry.scenario import SLOW_PULL, SLOW_REGISTRY
from .slow_volume.scenario import SLOW_VOLUME
from .slow_webhook.scenario import SLOW_WEBHOOK
from .webhook_outage.scenario import WEBHOOK_OUTAGE
from .zone_outage.scenario import ZONE_OUTAGE

# In the order of the audit's columns.
_AUDITED = (ROLLOUT, REGISTRY_OUTAGE, SLOW_REGISTRY, WEBHOOK_OUTAGE, SLOW_VOLUME, NODE_DRAIN, LONG_GRACE)
_OTHERS = (SLOW_PULL, PRIVATE_IMAGE, RATE_LIMIT, SLOW_WEBHOOK, GRACE_OVERFLOW, GRACE_CAPPED)
_OF_CALLS = (DEPENDENCY_OUTAGE, DNS_OUTAGE, API_OUTAGE)

AUDITED = {scenario.name: scenario for scenario in (*_AUDITED, ZONE_OUTAGE)}  # no experiment silences a whole zone
INCIDENTS = {scenario.name: scenario for scenario in (*_AUDITED, *_OTHERS, *_OF_CALLS)}
