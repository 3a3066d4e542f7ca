"""Sends requests to a Service, and makes its endpoints follow its pods late. See docs/traffic.md."""
