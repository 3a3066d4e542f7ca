"""Makes the API server hang for one workload."""
