apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  webdis.json: |
    {"redis_host": "redis-0.redis", "http_port": 7379, "threads": 1, "logfile": "/dev/stderr", "verbosity": 1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: {{ .Values.app.replicas }}
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      containers:
        - name: webdis
          image: {{ .Values.registry }}/app:{{ .Values.tag }}
          ports:
            - {name: http, containerPort: 7379}
          readinessProbe:
            httpGet: {path: /PING, port: http}
            periodSeconds: 1
          volumeMounts:
            - {name: config, mountPath: /etc/webdis}
          {{- include "shop.container" . | nindent 10 }}
      initContainers:
        - name: wait-for-redis
          image: {{ .Values.registry }}/redis:{{ .Values.tag }}
          command: [sh, -c, "until redis-cli -h redis-0.redis ping; do sleep 1; done"]
          {{- include "shop.container" . | nindent 10 }}
      volumes:
        - name: config
          configMap: {name: app}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector: {app: app}
  ports:
    - {name: http, port: 7379}
