"""Holds what the runner and the proxy pods share: the API layer, the stored formats, the rules of faults, and undo.

It imports only the standard library, so the stock image can run it. It is private to chaoskube-faults.
"""
