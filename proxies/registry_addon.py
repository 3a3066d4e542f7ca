"""Runs a slow or failing registry, with `mitmdump -s registry_addon.py`. docs/registry.md shows its use on its own."""

from faultproxy.registry.addon import RegistryAddon

addons = [RegistryAddon()]
