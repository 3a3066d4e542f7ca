"""A Service that a workload calls is away for a while."""
