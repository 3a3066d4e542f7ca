"""Slow admission webhooks. See docs/webhooks.md."""
