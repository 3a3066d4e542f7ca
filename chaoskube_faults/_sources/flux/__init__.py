"""Follows Flux's Kustomizations and HelmReleases, as kustomize-controller and helm-controller do."""
