# A web server stands in for a database.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-db
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-db}}
  template:
    metadata:
      labels: {app: chaoskube-db}
    spec:
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          readinessProbe:
            httpGet: {port: 8080, path: /}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: chaoskube-db
spec:
  selector: {app: chaoskube-db}
  ports: [{port: 80, targetPort: 8080}]
