"""Holds the work of each command, one file each."""
