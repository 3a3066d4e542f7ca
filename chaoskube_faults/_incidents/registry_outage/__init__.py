"""Pods are replaced and rolled out while the image registry fails."""
