"""Builds the pods that carry out a fault in the cluster, and follows their logs."""
