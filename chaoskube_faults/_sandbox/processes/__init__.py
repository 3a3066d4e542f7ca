"""Runs the processes that own sandboxes, and lets other commands reach them."""
