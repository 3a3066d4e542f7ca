"""Makes an image registry slow, or makes it fail. See docs/registry.md."""
