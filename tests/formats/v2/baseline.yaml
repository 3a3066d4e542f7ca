version: 2
accepted:
- namespace: shop
  workload: deployment/web
  incident: node-drain
  causes: [one-replica]
  reason: A short gap is fine.
  until: 2999-12-31
