"""New pods get a grace period that overflows."""
