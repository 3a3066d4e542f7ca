"""Runs the traffic client, which sends requests to one Service on schedule and reports how they ended."""
