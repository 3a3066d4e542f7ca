"""Drains nodes, makes them fall silent, and checks whether they are healthy."""
