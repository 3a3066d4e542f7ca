apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: chaoskube-web
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-web, part: server}}
  template:
    metadata:
      labels: {app: chaoskube-web, part: server}
    spec:
      containers:
        - name: web
          image: registry.sandbox.test/web:1
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: chaoskube-agent
spec:
  selector: {matchLabels: {app: chaoskube-web, part: agent}}
  template:
    metadata:
      labels: {app: chaoskube-web, part: agent}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-1}
      containers:
        - name: web
          image: registry.sandbox.test/web:1
