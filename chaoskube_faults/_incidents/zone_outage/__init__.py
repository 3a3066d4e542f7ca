"""The nodes of one zone fall silent."""
