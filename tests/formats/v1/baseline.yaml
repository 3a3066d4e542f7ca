version: 1
accepted:
- namespace: shop
  workload: deployment/web
  incident: node-drain
  reason: It was there when the gate was set up.
