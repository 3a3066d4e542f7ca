"""The lookups of a workload fail for a while."""
