"""Watches workloads for a whole run, and knows when it could not see. Probes and reports judge what it recorded."""
