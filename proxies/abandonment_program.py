"""Removes a fault's record if its runner is lost while the nodes are surveyed."""

from faultproxy.abandonment import main

main()
