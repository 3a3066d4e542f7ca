"""Proves an audit's findings: each incident is replayed on a twin of the workloads, in a sandbox of its own."""
