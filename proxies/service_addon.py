"""Stands between a Service and its pods, in a pod of its own. See docs/traffic.md."""

from faultproxy.service.addon import ServiceAddon

addons = [ServiceAddon()]
