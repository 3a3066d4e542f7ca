"""What the families write their actions and probes with: typed arguments, the context, guards and findings."""
