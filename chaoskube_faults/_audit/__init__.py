"""The audit's findings: predicted from manifests, with their fixes. It needs no cluster, and no particular platform."""
