"""Lets `--base` leave unrendered what a change cannot reach.

In place of its objects, a release or a kustomization then gives one placeholder, which holds a digest of all its input.
So two readings have equal placeholders only if they would have rendered the same objects.
"""
