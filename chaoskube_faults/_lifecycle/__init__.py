"""A fault's life, written once: plan, inject, confirm, count, undo, verify. Also what every activity shares."""

import logging

log = logging.getLogger("chaostoolkit.chaoskube-faults")


class FaultError(Exception):
    """A fault could not be put in force."""
