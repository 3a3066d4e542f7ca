"""Extreme grace periods. See docs/termination.md."""
