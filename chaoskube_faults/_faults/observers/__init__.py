"""What watches a whole run, and knows when it was blind. Probes and reports judge what it recorded."""
