"""Volumes are provisioned and attached late."""
