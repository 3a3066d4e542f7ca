"""The traffic client: it sends requests to one Service on schedule, and reports how they ended."""
