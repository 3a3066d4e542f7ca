"""Provides the Linux namespaces that stand for the sandbox's machines, and the sockets that lead into them."""
