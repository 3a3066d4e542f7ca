registry: registry.example.com/shop
tag: "1"
web:
  replicas: 3
  # How long nginx keeps serving after its pod is deleted. At 0 it stops before the nodes stop sending it requests.
  preStopSeconds: 0
app:
  replicas: 2
redis:
  storageClass: fast
  size: 1Gi
