# They take half of node-2's 16 pod slots, so that it fills sooner.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-neighbour
spec:
  replicas: 8
  selector: {matchLabels: {app: chaoskube-neighbour}}
  template:
    metadata:
      labels: {app: chaoskube-neighbour}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-2}
      containers:
        - name: web
          image: registry.sandbox.test/web:1
