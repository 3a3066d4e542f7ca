"""Configures and starts Kubernetes' own components, and the cluster's DNS."""
