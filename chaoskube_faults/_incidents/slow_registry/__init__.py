"""A rollout to an image that downloads slowly."""
