"""Stores each fault in the cluster with its undo steps, so that any machine can end it."""
