"""What runs in a proxy pod.

The runner imports the modules that need no mitmproxy (`kube`, `view`, `record`, `undo` and a few more), so that a
fault is undone by the same code wherever that happens. Imports inside this package are relative for that reason.
"""
