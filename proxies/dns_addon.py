"""Stands between a workload and the cluster's DNS, in a pod of its own. See docs/traffic.md."""

from faultproxy.dns.addon import DnsAddon

addons = [DnsAddon()]
