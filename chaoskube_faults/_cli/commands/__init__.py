"""Holds one file for each command, with its options and its work.

Every one is loaded for `--help`, so it imports libraries and the rest of the product only inside its functions.
"""
