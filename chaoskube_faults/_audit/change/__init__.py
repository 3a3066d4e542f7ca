"""Audits a change, for `--base`: the same paths are read at an earlier commit, and only the difference counts."""
