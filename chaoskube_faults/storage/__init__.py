"""Slow volume provisioning. See docs/storage.md."""
