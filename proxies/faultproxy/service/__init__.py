"""Holds the proxy that makes a Service slow or gone for its callers."""
