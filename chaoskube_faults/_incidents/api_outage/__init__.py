"""The API server stops answering a workload."""
