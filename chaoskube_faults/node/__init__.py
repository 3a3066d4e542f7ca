"""Nodes: whether they are healthy."""
