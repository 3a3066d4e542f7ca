"""Checks an experiment and its cluster before anything is touched."""
