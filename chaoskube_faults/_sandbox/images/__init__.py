"""Builds, loads and pulls images, and serves them from the sandbox's registry."""
