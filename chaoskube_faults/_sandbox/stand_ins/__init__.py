"""Provides a small server that stands in for images which the sandbox does not have."""
