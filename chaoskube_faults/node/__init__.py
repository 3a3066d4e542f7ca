"""Nodes: drains, nodes that fall silent, and whether they are healthy."""
