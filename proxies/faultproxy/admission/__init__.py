"""The admission proxy: the API server calls it through a Service. One module for each behaviour."""
