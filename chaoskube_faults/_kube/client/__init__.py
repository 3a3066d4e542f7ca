"""Connects to the cluster that kubectl would use, with the same credentials."""
