# Values that make nginx outlast its endpoint, so that a rollout loses no request.
web:
  preStopSeconds: 5
