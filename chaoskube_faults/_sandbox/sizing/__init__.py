"""Fits a sandbox and an application to each other. All of it is pure, and importable on any platform."""
