apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: chaoskube-set
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-web, part: set}}
  template:
    metadata:
      labels: {app: chaoskube-web, part: set}
    spec:
      imagePullSecrets: [{name: sandbox-registry}]
      containers:
        - name: web
          image: registry.sandbox.test/private/web:1
          imagePullPolicy: Always
---
apiVersion: v1
kind: ReplicationController
metadata:
  name: chaoskube-controller
spec:
  replicas: 1
  selector: {app: chaoskube-web, part: controller}
  template:
    metadata:
      labels: {app: chaoskube-web, part: controller}
    spec:
      imagePullSecrets: [{name: sandbox-registry}]
      containers:
        - name: web
          image: registry.sandbox.test/private/web:1
          imagePullPolicy: Always
