"""Finds charts, and renders them with the real helm."""
