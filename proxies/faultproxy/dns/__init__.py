"""Holds the proxy that makes lookups slow or fail."""
