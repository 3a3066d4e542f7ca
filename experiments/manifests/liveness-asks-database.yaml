# Both probes of the web pods ask the database, as one shared health check does.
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
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          startupProbe:
            exec: {command: [wget, -qO-, -T, "2", "http://chaoskube-db"]}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          readinessProbe:
            exec: {command: [wget, -qO-, -T, "2", "http://chaoskube-db"]}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            exec: {command: [wget, -qO-, -T, "2", "http://chaoskube-db"]}
            periodSeconds: 2
            timeoutSeconds: 3
