"""Runs a command's experiments, in turn or side by side, and lets a person steer them."""
