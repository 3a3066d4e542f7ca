"""Requests to a Service, and endpoints that follow its pods late. See docs/traffic.md."""
