"""A rolling update, while a Service's endpoints follow its pods late."""
