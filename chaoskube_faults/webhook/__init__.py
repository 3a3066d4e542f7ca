"""Makes admission webhooks slow, or makes them fail. See docs/webhooks.md."""
