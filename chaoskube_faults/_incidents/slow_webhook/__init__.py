"""A pod is replaced while added admission webhooks hang."""
