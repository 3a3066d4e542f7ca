"""Removes images from a node's cache, so that the next pull is cold. It runs only in a pod."""

from faultproxy.registry.eviction import EvictionAddon

addons = [EvictionAddon()]
