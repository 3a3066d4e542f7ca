"""Gives the families what they write actions and probes with: typed arguments, the context, guards and waits."""
