"""The names of the incidents that the audit covers, and the figures that their rules and their scenarios share.

It imports nothing, so that a prediction loads no scenario, and with it no fault.
"""

ROLLOUT = "rollout"
REGISTRY_OUTAGE = "registry-outage"
SLOW_REGISTRY = "slow-registry"
WEBHOOK_OUTAGE = "webhook-outage"
SLOW_VOLUME = "slow-volume"
NODE_DRAIN = "node-drain"
LONG_GRACE = "long-grace"
ZONE_OUTAGE = "zone-outage"

# In the order of the audit's columns.
AUDITED_NAMES = (
    ROLLOUT,
    REGISTRY_OUTAGE,
    SLOW_REGISTRY,
    WEBHOOK_OUTAGE,
    SLOW_VOLUME,
    NODE_DRAIN,
    LONG_GRACE,
    ZONE_OUTAGE,
)

LAG = 2  # seconds by which a Service's endpoints follow its pods in a rollout
COLD_PULL_SECONDS = 120
DRAIN_PATIENCE = 600  # Cluster Autoscaler's --max-graceful-termination-sec
