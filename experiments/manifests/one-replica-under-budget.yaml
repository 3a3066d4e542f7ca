apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-web}}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      nodeSelector: {kubernetes.io/hostname: "${node}"}
      containers:
        - name: web
          image: registry.sandbox.test/web:1
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chaoskube-web
spec:
  minAvailable: 1
  selector: {matchLabels: {app: chaoskube-web}}
