"""Runs the registry proxy. containerd reaches it through hosts.toml, on the loopback of its node."""
