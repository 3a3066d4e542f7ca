"""Builds kustomizations with the real kustomize."""
