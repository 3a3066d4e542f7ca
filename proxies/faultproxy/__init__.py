"""Holds what runs only in a proxy pod.

It imports the standard library, `chaoskube_shared`, and what mitmproxy brings.
"""
