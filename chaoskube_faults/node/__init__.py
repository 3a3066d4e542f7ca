"""Drains nodes, makes them fall silent, fails what their runtime does, and checks whether they are healthy."""
