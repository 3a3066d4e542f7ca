apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 3
  selector: {matchLabels: {app: chaoskube-web}}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-1}
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          imagePullPolicy: Always
