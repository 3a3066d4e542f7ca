"""Stands between a workload and the cluster's DNS, in a pod of its own. See docs/dns.md."""

from faultproxy.dns.addon import DnsAddon

addons = [DnsAddon()]
