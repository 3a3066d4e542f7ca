# The front calls the cart, which calls the prices. Only the front's liveness probe asks for a whole page.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-front
spec:
  replicas: 2
  selector: {matchLabels: {app: chaoskube-front}}
  template:
    metadata:
      labels: {app: chaoskube-front}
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
            - name: PAGE
              value: |
                #!/bin/sh
                answer=$(wget -qO- http://chaoskube-cart/cgi-bin/page) || { printf 'Status: 502 Bad Gateway\r\n\r\n'; exit; }
                printf 'Content-Type: text/plain\r\n\r\n%s' "$answer"
          readinessProbe:
            httpGet: {port: 8080, path: /}
            periodSeconds: 1
          startupProbe:
            httpGet: {port: 8080, path: /cgi-bin/page}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 120
          livenessProbe:
            httpGet: {port: 8080, path: /cgi-bin/page}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: chaoskube-front
spec:
  selector: {app: chaoskube-front}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-cart
spec:
  replicas: 2
  selector: {matchLabels: {app: chaoskube-cart}}
  template:
    metadata:
      labels: {app: chaoskube-cart}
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
            - name: PAGE
              value: |
                #!/bin/sh
                answer=$(wget -qO- http://chaoskube-prices) || { printf 'Status: 502 Bad Gateway\r\n\r\n'; exit; }
                printf 'Content-Type: text/plain\r\n\r\n%s' "$answer"
          readinessProbe:
            httpGet: {port: 8080, path: /}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: chaoskube-cart
spec:
  selector: {app: chaoskube-cart}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaoskube-prices
spec:
  replicas: 1
  selector: {matchLabels: {app: chaoskube-prices}}
  template:
    metadata:
      labels: {app: chaoskube-prices}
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
  name: chaoskube-prices
spec:
  selector: {app: chaoskube-prices}
  ports: [{port: 80, targetPort: 8080}]
