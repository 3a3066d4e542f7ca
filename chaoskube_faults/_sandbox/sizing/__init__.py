"""Sizes a sandbox for an application, and the application's requests for this machine, on any platform."""
