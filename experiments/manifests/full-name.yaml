# The page /cgi-bin/page calls the database by its full name, which has four dots.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-web
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-web}}
  template:
    metadata:
      labels: {app: chaoskube-web}
    spec:
      containers:
        - name: web
          image: registry.sandbox.test/web:1
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www/cgi-bin && cd /tmp/www && echo up > index.html
              printf %s "$PAGE" > cgi-bin/page && chmod +x cgi-bin/page
              trap 'exit 0' TERM; httpd -f -p 8080 & wait
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: PAGE
              value: |
                #!/bin/sh
                offers=$(wget -qO- http://chaoskube-db.$NAMESPACE.svc.cluster.local) || offers=none
                printf 'Content-Type: text/plain\r\n\r\n%s' "$offers"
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
