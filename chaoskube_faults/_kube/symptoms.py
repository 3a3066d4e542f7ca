"""Names the ways in which a probe can fail. Results store these names, and advice is looked up by them."""

from enum import StrEnum


class Symptom(StrEnum):
    NOTHING_MATCHES = "nothing-matches"
    BELOW_FLOOR = "below-floor"
    LOST_REQUESTS = "lost-requests"
    NODE = "node"
    POD_SLOTS = "pod-slots"
    POD_SANDBOX = "pod-sandbox"
    VOLUME = "volume"
    ADMISSION = "admission"
    NOT_INJECTED = "not-injected"
    # A container restarts.
    LIVENESS_KILL = "liveness-kill"
    STARTUP_KILL = "startup-kill"
    OOM_KILL = "oom-kill"
    RESTARTED = "restarted"
    # A pod does not stop, or stops badly.
    TERMINATING = "terminating"
    FINALIZER = "finalizer"
    BUDGET = "budget"
    OVERFLOW = "overflow"
    # A pod waits for its image.
    SLOW_PULL = "slow-pull"
    PULL_QUEUE = "pull-queue"
    PULL_AUTH = "pull-auth"
    PULL_RATE_LIMIT = "pull-rate-limit"
    PULL_MISSING = "pull-missing"
    PULL_CORRUPT = "pull-corrupt"
    PULL_SERVER = "pull-server"
    PULL_NETWORK = "pull-network"


# By the cause that the probe `pull_failure_cause` returns.
PULL_FAILURES = {
    "auth": Symptom.PULL_AUTH,
    "rate-limit": Symptom.PULL_RATE_LIMIT,
    "missing": Symptom.PULL_MISSING,
    "corrupt": Symptom.PULL_CORRUPT,
    "server": Symptom.PULL_SERVER,
    "network": Symptom.PULL_NETWORK,
}
