"""Runs a whole experiment, with checks before it, observers during it, and a verdict and reports after it."""

CONTROL = "chaoskube_faults.control"
RESULT_KEY = "chaoskube"  # where a journal holds the result
RESULT_VERSION = 1
EXIT_CODES = {"held": 0, "deviated": 1, "refused": 2, "inconclusive": 3, "unclean": 4}
