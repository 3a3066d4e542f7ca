"""Follows Argo CD's Applications and ApplicationSets, as its repo server and its ApplicationSet controller do."""
