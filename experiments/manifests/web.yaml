apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 2
  selector: {matchLabels: {app: chaoskube-web}}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      containers:
        - name: web
          image: registry.sandbox.test/web:1
