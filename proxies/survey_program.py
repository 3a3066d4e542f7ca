"""Finds containerd's socket and registry configuration on the node that it runs on."""

from faultproxy.registry.survey import main

main()
