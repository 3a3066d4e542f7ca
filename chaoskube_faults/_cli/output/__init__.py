"""Prints results for people."""
