apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 2
  selector: {matchLabels: {app: chaoskube-web}}
  # Of two replicas, a rolling update keeps both until a new one is Ready.
  strategy: {type: "${strategy}"}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: chaoskube-web}}
      containers:
        - name: web
          image: registry.sandbox.test/web:1
