"""Stands between a Service and its pods, in a pod of its own. See docs/dependencies.md."""

from faultproxy.service.addon import ServiceAddon

addons = [ServiceAddon()]
