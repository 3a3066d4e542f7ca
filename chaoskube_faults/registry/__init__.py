"""A slow or failing image registry. See docs/registry.md."""
