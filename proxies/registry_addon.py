"""A slow or failing registry: `mitmdump -s registry_addon.py`. See docs/registry.md for use outside a cluster."""

from faultproxy.registry.addon import RegistryAddon

addons = [RegistryAddon()]
