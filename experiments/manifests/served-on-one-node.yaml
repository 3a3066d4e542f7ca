apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 2
  selector: {matchLabels: {app: chaoskube-web}}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      nodeSelector: {kubernetes.io/hostname: "${node}"}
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
  name: chaoskube-web
spec:
  selector: {app: chaoskube-web}
  ports: [{port: 80, targetPort: 8080}]
