"""Each installed admission webhook stops answering, in turn."""
