"""The incidents, a folder each.

`scenario.py` states an incident's fault, trigger and criteria once. `init` writes its experiment from that, and the
audit replays it. `rules.py` predicts the outcome from the manifests, and offers fixes. No replay imports a rule.
"""
