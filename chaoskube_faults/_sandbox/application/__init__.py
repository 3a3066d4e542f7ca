"""Runs a user's application in a new sandbox, and supplies what its manifests assume of their cluster."""
