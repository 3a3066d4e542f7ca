"""A pod is stopped, with its own grace period and hooks."""
