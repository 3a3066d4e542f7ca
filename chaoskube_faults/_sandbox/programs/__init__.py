"""Fetches the programs that the sandbox runs."""
