"""How often the audit is right about real programs."""
